-- Removes some users' events from before a second, and counts them.
-- KEYS: the journal, and then each user's history and ids.
-- ARGV: the second.
local before, removed = second(ARGV[1]), 0
for key = 2, #KEYS, 2 do
  local kept = {}
  each(KEYS[key], function(chunk, first, last)
    if second(chunk, first) < before then
      removed = removed + 1
    else
      kept[#kept + 1] = string.sub(chunk, first, last)
    end
  end)
  redis.call('UNLINK', KEYS[key])
  if #kept > 0 then
    extend(KEYS[key], kept)
  else
    redis.call('UNLINK', KEYS[key + 1])
  end
end
return removed
