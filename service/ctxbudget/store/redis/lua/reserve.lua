-- The argument: a `Reservation`, and the seconds left to one that is superseded.
-- Returns a `Reserved`.
local reservation, superseded_seconds = unpack(cmsgpack.unpack(ARGV[1]))
local key, owner, amount, ttl, today, places, latest_key = unpack(reservation)
local PERIODS, UNITS = {day = DAY, month = MONTH, lifetime = LIFETIME}, {tokens = 1, usd = 2}

-- Removes a bounded number of expired reservations, and says how many.
local function drop_expired(account)
  local expired = redis.call('ZRANGEBYSCORE', account.held, '-inf', now, 'LIMIT', 0, 256)
  for _, member in ipairs(expired) do
    release(account, member)
  end
  if redis.call('ZCARD', account.held) == 0 then
    account.balance[RESERVED] = {0, 0} -- which also ends any error of rounding
  end
  return #expired
end

local earlier = redis.call('GET', key)
local superseded = latest_key ~= '' and redis.call('GET', latest_key)
if superseded == earlier then
  superseded = false
end
local granted, accounts, balances, expired, longest_left = true, {}, {}, 0, 0
for i, each in ipairs(places) do
  local account = open_account(each[1], today)
  expired = math.max(expired, drop_expired(account))
  local balance, others = account.balance, {unpack(account.balance[RESERVED])}
  for _, own in ipairs({earlier, superseded}) do
    if own and redis.call('ZSCORE', account.held, own) then
      add(others, amount_of(own), -1)
    end
  end
  for _, ceiling in ipairs(each[2]) do
    local spent, unit = balance[PERIODS[ceiling[1]]], UNITS[ceiling[2]]
    if granted and spent[unit] + others[unit] + amount[unit] > ceiling[3] then
      local last = redis.call('ZRANGE', account.held, -1, -1, 'WITHSCORES')[2] or now
      granted, longest_left = false, (last - now) / 1000
    end
  end
  accounts[i] = account
  balances[i] = {balance[AS_OF], balance[DAY], balance[MONTH], balance[LIFETIME], others}
end

if granted then
  local member = cmsgpack.pack({owner, amount[1], amount[2], key})
  local lifetime = math.ceil(ttl * 1000)
  local soon = now + superseded_seconds * 1000
  redis.call('SET', key, member, 'PX', lifetime)
  if latest_key ~= '' then
    redis.call('SET', latest_key, member, 'PX', lifetime)
  end
  for _, account in ipairs(accounts) do
    if earlier then
      release(account, earlier)
    end
    if superseded and tonumber(redis.call('ZSCORE', account.held, superseded) or 0) > soon then
      redis.call('ZADD', account.held, soon, superseded)
    end
    hold(account, member, now + lifetime)
  end
end
for _, account in ipairs(accounts) do
  save(account)
end
return cmsgpack.pack({granted, balances, expired, longest_left})
