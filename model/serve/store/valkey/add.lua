-- Stores a batch whole. A full server refuses the script before it starts.
-- KEYS: the journal, the deleted users, and then each user's history and ids.
-- ARGV: "append" or "merge", and then for each user a hash of the user's id, the number of events, and
-- three values for each: the hash of its id or "", its record, and its change.
local merging, at, added, nextPlace = ARGV[1] == 'merge', 2, 0, placer()

-- Counts a history's events by their identities.
local function tally(history)
  local counts = {}
  each(history, function(_, _, _, same) counts[same] = (counts[same] or 0) + 1 end)
  return counts
end

-- A script that fails keeps what it wrote, so a key of the wrong type must show first.
for key = 3, #KEYS, 2 do
  redis.call('LLEN', KEYS[key])
  redis.call('SCARD', KEYS[key + 1])
end

for key = 3, #KEYS, 2 do
  local history, ids, user, events, records, changes = KEYS[key], KEYS[key + 1], ARGV[at], tonumber(ARGV[at + 1]), {}, {}
  local unmatched, deleted = merging and tally(history), redis.call('HGET', KEYS[2], user)
  at = at + 2
  for _ = 1, events do
    local id, record, new = ARGV[at], ARGV[at + 1], false
    if not merging then
      new = id == '' or (not deleted or second(record) >= second(deleted)) and redis.call('SADD', ids, id) == 1
    elseif (unmatched[identity(record, 1)] or 0) > 0 then
      unmatched[identity(record, 1)] = unmatched[identity(record, 1)] - 1
    else
      new = not deleted or second(record) > second(deleted)
    end
    if new then
      records[#records + 1], changes[#changes + 1] = record, ARGV[at + 2]
    end
    at = at + 3
  end
  if #records > 0 then
    extend(history, records)
  end
  -- Members are kept small, since readers can only ask for a number of them.
  for first = 1, #changes, 256 do
    journalEvents(nextPlace(), user, table.concat(changes, '', first, math.min(first + 255, #changes)))
  end
  added = added + #records
end
return added
