-- Further ARGV: the owner, and the most entries to remove. Returns how many were removed.
local owner = ARGV[3]
drop_unless_whole()
-- 'A' is the byte after the '@' with which every address begins.
local members = redis.call(
  'ZRANGE', owned, '[' .. owner .. '@', '(' .. owner .. 'A', 'BYLEX', 'LIMIT', 0, ARGV[4])
for _, member in ipairs(members) do
  remove(member:sub(#owner + 1))
end
return #members
