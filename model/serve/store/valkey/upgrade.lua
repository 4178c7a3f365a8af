-- Moves entries from the journal of format 1, unless another replica has just done so.
-- KEYS: the journal, and the old one.
-- ARGV: for each entry its id and its number of runs, and three values for each of those: a user's hash, the changes, and whether they are a deletion.
local at = 1
while at <= #ARGV do
  local id, last = ARGV[at], at + 1 + 3 * ARGV[at + 1]
  local nextPlace = placer(tonumber(string.match(id, '%d+')))
  if redis.call('XDEL', KEYS[2], id) == 1 then
    for run = at + 2, last, 3 do
      local journal = ARGV[run + 2] == 'true' and journalDeletion or journalEvents
      journal(nextPlace(), ARGV[run], ARGV[run + 1])
    end
  end
  at = last + 1
end
if redis.call('XLEN', KEYS[2]) == 0 then
  redis.call('UNLINK', KEYS[2])
end
return 0
