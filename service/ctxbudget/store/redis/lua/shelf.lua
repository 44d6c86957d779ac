-- Put before the scripts that use it. ARGV[1] is the entries' lifetime in ms, and ARGV[2] what an
-- entry costs beyond its value. A shelf is four keys:
--   values   a hash. An address, which begins with '@', holds its tier's letter, its owner's 15
--            bytes and its value. A tier's letter holds the bytes that the tier takes.
--   tiers    for the lasting entries and for the expendable, addresses by microsecond of last use.
--   owned    each owner followed by each address that it owns, in the order of their bytes.
local values, tiers, owned = KEYS[1], {L = KEYS[2], E = KEYS[3]}, KEYS[4]
local lifetime, overhead, header = tonumber(ARGV[1]), tonumber(ARGV[2]), 16
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local expired_at = now - lifetime * 1000

local function remove(address)
  local entry = redis.call('HGET', values, address)
  if entry then
    local tier = entry:sub(1, 1)
    redis.call('HDEL', values, address)
    redis.call('ZREM', tiers[tier], address)
    redis.call('ZREM', owned, entry:sub(2, header) .. address)
    redis.call('HINCRBY', values, tier, header - #entry - overhead)
  end
end

-- A Redis that evicts keys may have taken some of the four. The others then go too.
local function drop_unless_whole()
  local count = redis.call('ZCARD', tiers.L) + redis.call('ZCARD', tiers.E)
  if count == 0 or redis.call('ZCARD', owned) ~= count
      or redis.call('HLEN', values) ~= count + 2 then
    redis.call('DEL', unpack(KEYS))
  end
end

local function renew_keys()
  for _, key in ipairs(KEYS) do
    redis.pcall('PEXPIREAT', key, math.ceil(now / 1000) + lifetime)
  end
end
