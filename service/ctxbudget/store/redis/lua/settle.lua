-- KEYS begin with the ranking's two, for `index`. The argument: a `Charge`, the most bytes of
-- receipts, the place of `unpriced_tokens` in the figures, and what one of those weighs.
-- Returns the balances, or nil if nothing was added.
local charge, most_receipts, unpriced, stand_in = unpack(cmsgpack.unpack(ARGV[1]))
local entry, today, receipt, figures, reservation_key = unpack(charge, 1, 5)
local places, rows, receipts_place, ranking, session = unpack(entry)

-- The first write is one that a full Redis refuses, so that it makes all of them or none.
local receipts_key, receipts_lifetime = locate(receipts_place)
local receipts = redis.call('GET', receipts_key) or ''
local is_repeat = string.find(receipts, receipt, 1, true)
if figures then
  if not is_repeat then
    receipts = string.sub(receipt .. receipts, 1, most_receipts)
  end
  -- A repeat is written too: WAIT covers only what its own connection wrote.
  redis.call('SET', receipts_key, receipts, 'PX', receipts_lifetime)
end
local reserved = reservation_key ~= '' and redis.call('GET', reservation_key)
if is_repeat or not (figures or reserved) then
  return false
end

local balances = {}
for i, place in ipairs(places) do
  local account = open_account(place, today)
  local balance = account.balance
  if reserved then
    release(account, reserved)
  end
  if figures then
    add(balance[LIFETIME], figures, 1)
    -- A charge that comes late is not added to a period that has begun since.
    for part, period in ipairs({DAY, MONTH}) do
      if today[part] == balance[AS_OF][part] then
        add(balance[period], {figures[1], figures[2]}, 1)
      end
    end
  end
  save(account)
  balances[i] = balance
end
if reserved then
  redis.call('DEL', reservation_key)
end
if not figures then
  return false
end

for _, each in ipairs(rows) do
  local key, lifetime = locate(each[1])
  local row = read(key, 2) or {each[2], {}}
  add(row[2], figures, 1)
  redis.call('SET', key, cmsgpack.pack(row), 'PX', lifetime)
end

local spent = balances[1][LIFETIME]
redis.call('ZADD', scores, spent[2] + spent[unpriced] * stand_in, session)
redis.call('ZADD', expiries, now + math.ceil(ranking[2] * 1000), session)
expire_with_last_member()
sweep()
return cmsgpack.pack(balances)
