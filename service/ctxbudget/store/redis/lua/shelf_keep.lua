-- Further ARGV: the quota, the lasting entries' share of it, the new entries' tier and owner, and
-- how many addresses are to be emptied. Then those addresses, then each new address and its value.
local quota, lasting_share, tier, owner = tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5], ARGV[6]
local first_entry = 8 + ARGV[7]
-- Redis serves nobody else meanwhile, so a shelf that is far over its limit shrinks over many calls.
local removals_left = 1000

local function size(letter)
  return tonumber(redis.call('HGET', values, letter) or 0)
end

-- Removes a tier's oldest entries while they have expired or it is too large. Says whether it fits.
local function shrink_to(letter, most)
  while removals_left > 0 do
    local oldest = redis.call('ZRANGE', tiers[letter], 0, 0, 'WITHSCORES')
    if #oldest == 0 or (tonumber(oldest[2]) > expired_at and size(letter) <= most) then
      break
    end
    remove(oldest[1])
    removals_left = removals_left - 1
  end
  return size(letter) <= most
end

local function make_room(limit, cost)
  if tier == 'L' then
    return shrink_to('L', limit * lasting_share - cost) and shrink_to('E', limit - size('L') - cost)
  end
  return size('L') + cost <= limit and shrink_to('E', limit - size('L') - cost)
end

drop_unless_whole()
local limit, memory = quota, redis.call('INFO', 'memory')
local maxmemory = tonumber(memory:match('\nmaxmemory:(%d+)') or 0)
if maxmemory > 0 then
  local free = maxmemory / 2 - memory:match('\nused_memory:(%d+)')
  limit = math.min(quota, (free + size('L') + size('E')) / 2)
end

for i = 8, first_entry - 1 do
  remove(ARGV[i])
end
for i = first_entry, #ARGV, 2 do
  remove(ARGV[i])
end
shrink_to('L', limit * lasting_share)
shrink_to('E', limit - size('L'))

for i = first_entry, #ARGV, 2 do
  local address, cost = ARGV[i], #ARGV[i + 1] + overhead
  if cost <= limit * lasting_share and make_room(limit, cost) then
    redis.call('HSET', values, address, tier .. owner .. ARGV[i + 1])
    redis.call('ZADD', tiers[tier], now, address)
    redis.call('ZADD', owned, 0, owner .. address)
    redis.call('HINCRBY', values, 'L', tier == 'L' and cost or 0)
    redis.call('HINCRBY', values, 'E', tier == 'E' and cost or 0)
  end
end
renew_keys()
