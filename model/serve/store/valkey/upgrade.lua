-- Moves entries from the journal of format 1, unless another replica has just done so.
-- KEYS: the journal, the old one, and the deleted users.
-- ARGV: for each entry its id and its number of runs, and three values for each of those: a user's hash, the changes, and whether they are a deletion.
local at = 1
while at <= #ARGV do
  local id, last = ARGV[at], at + 1 + 3 * ARGV[at + 1]
  local millis = tonumber(string.match(id, '%d+'))
  local nextPlace = placer(millis)
  if redis.call('XDEL', KEYS[2], id) == 1 then
    for run = at + 2, last, 3 do
      local user, deleted = ARGV[run], redis.call('HGET', KEYS[3], ARGV[run])
      if ARGV[run + 2] == 'true' then
        journalDeletion(nextPlace(), user, ARGV[run + 1])
      elseif not deleted or millis >= (second(deleted) - 2 ^ 39) * 1000 then -- an upgraded replica's deletion is not in the old journal
        journalEvents(nextPlace(), user, ARGV[run + 1])
      end
    end
  end
  at = last + 1
end
if redis.call('XLEN', KEYS[2]) == 0 then
  redis.call('UNLINK', KEYS[2])
end
return 0
