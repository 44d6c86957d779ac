-- Put before the scripts that use it; `store/ledger.py` describes the types. Each takes one
-- argument, in MessagePack. Every key that it names is in KEYS too.
--
-- An account is an array like `Balance`. Its reservations are a sorted set beside it, by the
-- millisecond of expiry. Each member is {owner, tokens, usd, key}; the account holds their sum.
local AS_OF, DAY, MONTH, LIFETIME, RESERVED = 1, 2, 3, 4, 5
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function add(sum, figures, sign)
  for i, figure in ipairs(figures) do
    sum[i] = (sum[i] or 0) + sign * figure
  end
end

-- A damaged record reads as absent, and the next write replaces it.
local function read(key, length)
  local stored = redis.pcall('GET', key)
  if type(stored) == 'string' then
    local is_sound, record = pcall(cmsgpack.unpack, stored)
    return is_sound and type(record) == 'table' and #record >= length and record
  end
end

-- A place's key, or its register's overflow, and its lifetime in ms.
local function locate(place)
  local key, lifetime, register, cap = place[1], math.ceil(place[2] * 1000), place[3], place[4]
  if register == '' then
    return key, lifetime
  end
  local member = string.sub(key, #register + 2)
  if not redis.call('ZSCORE', register, member) then
    if redis.call('ZCOUNT', register, now + 1, '+inf') >= cap then
      return register .. ':overflow', lifetime
    end
    redis.call('ZADD', register, now + lifetime, member)
    local expired = redis.call('ZRANGEBYSCORE', register, '-inf', now, 'LIMIT', 0, 16)
    if #expired > 0 then
      redis.call('ZREM', register, unpack(expired))
    end
  else
    redis.call('ZADD', register, now + lifetime, member)
  end
  redis.call('PEXPIREAT', register, now + lifetime)
  return key, lifetime
end

local function open_account(place, today)
  local key, lifetime = locate(place)
  local balance = read(key, RESERVED) or {today, {0, 0}, {0, 0}, {0, 0}, {0, 0}}
  if today[1] > balance[AS_OF][1] then
    if today[2] ~= balance[AS_OF][2] then
      balance[MONTH] = {0, 0}
    end
    balance[AS_OF], balance[DAY] = today, {0, 0}
  end
  return {key = key, lifetime = lifetime, balance = balance, held = key .. ':held'}
end

local function save(account)
  redis.call('SET', account.key, cmsgpack.pack(account.balance), 'PX', account.lifetime)
end

local function amount_of(member)
  local fields = cmsgpack.unpack(member)
  return {fields[2], fields[3]}
end

local function release(account, member)
  if redis.call('ZREM', account.held, member) == 1 then
    add(account.balance[RESERVED], amount_of(member), -1)
  end
end

local function hold(account, member, expiry)
  if redis.call('ZADD', account.held, expiry, member) == 1 then
    add(account.balance[RESERVED], amount_of(member), 1)
  end
  redis.call('PEXPIREAT', account.held, now + account.lifetime)
end
