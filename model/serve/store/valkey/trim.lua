-- Removes some of the journal's oldest members, and counts them.
-- ARGV: the place to stop before, and the most to remove.
local members = redis.call('ZRANGE', KEYS[1], '-', '(' .. ARGV[1], 'BYLEX', 'LIMIT', 0, ARGV[2])
for _, member in ipairs(members) do
  local own = places .. string.sub(member, 17, 24)
  if redis.call('LINDEX', own, 0) == string.sub(member, 1, 16) then -- a deletion is not listed
    redis.call('LPOP', own)
  end
  redis.call('ZREM', KEYS[1], member)
end
return #members
