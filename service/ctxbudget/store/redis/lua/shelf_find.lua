-- Further ARGV: how many values are wanted, then the addresses. Returns the values.
local most, found = tonumber(ARGV[3]), {}
for first = 4, #ARGV, 1000 do
  local last = math.min(first + 999, #ARGV)
  local lasting = redis.call('ZMSCORE', tiers.L, unpack(ARGV, first, last))
  local expendable = redis.call('ZMSCORE', tiers.E, unpack(ARGV, first, last))
  for i = 1, #lasting do
    local address, used_at = ARGV[first + i - 1], lasting[i] or expendable[i]
    local entry = used_at and tonumber(used_at) > expired_at and redis.call('HGET', values, address)
    if entry then
      found[#found + 1] = entry:sub(header + 1)
      -- A full or read-only Redis cannot renew the entry, which is found all the same.
      redis.pcall('ZADD', tiers[entry:sub(1, 1)], now, address)
      if #found == most then
        break
      end
    end
  end
  if #found == most then
    break
  end
end
if #found > 0 then
  renew_keys()
end
return found
