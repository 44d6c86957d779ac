-- The argument: a `Reservation`.
local key, owner, amount, ttl, today, places, latest_key = unpack(cmsgpack.unpack(ARGV[1]))
local earlier = redis.call('GET', key)
if not earlier or cmsgpack.unpack(earlier)[1] ~= owner then
  return
end
local member = cmsgpack.pack({owner, amount[1], amount[2], key})
local lifetime = math.ceil(ttl * 1000)
local is_ended = amount[1] == 0 and amount[2] == 0
for _, each in ipairs(places) do
  local account = open_account(each[1], today)
  local expiry = redis.call('ZSCORE', account.held, earlier)
  if expiry then
    release(account, earlier)
    if not is_ended then
      hold(account, member, expiry)
    end
    save(account)
  end
end
if is_ended then
  redis.call('DEL', key)
else
  redis.call('SET', key, member, 'PX', lifetime)
  if latest_key ~= '' and redis.call('GET', latest_key) == earlier then
    redis.call('SET', latest_key, member, 'PX', lifetime)
  end
end
