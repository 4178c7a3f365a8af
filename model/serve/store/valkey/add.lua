#!lua
-- Stores a batch whole. The line above makes a full server refuse the script before it starts.
-- KEYS: the journal, the deleted users, and then each user's history and ids.
-- ARGV: "append" or "merge", and then for each user a hash of the user's id, the number of events, and
-- three values for each: the hash of its id or "", its record, and its change.
local merging, at, changes = ARGV[1] == 'merge', 2, {}

local function second(record) return (struct.unpack('>I5', record)) end
local function identity(record) return string.sub(record, 1, 7 + struct.unpack('>I2', record, 6)) end

-- A script that fails keeps what it wrote, so a key of the wrong type must show first.
redis.call('XLEN', KEYS[1])
for key = 3, #KEYS, 2 do
  redis.call('LLEN', KEYS[key])
  redis.call('SCARD', KEYS[key + 1])
end

for key = 3, #KEYS, 2 do
  local history, ids, unmatched, deleted = KEYS[key], KEYS[key + 1], {}, false
  if merging then
    deleted = redis.call('HGET', KEYS[2], ARGV[at])
    for _, record in ipairs(redis.call('LRANGE', history, 0, -1)) do
      local same = identity(record)
      unmatched[same] = (unmatched[same] or 0) + 1
    end
  end
  local events = tonumber(ARGV[at + 1])
  at = at + 2
  for _ = 1, events do
    local id, record, new = ARGV[at], ARGV[at + 1], false
    if not merging then
      new = id == '' or redis.call('SADD', ids, id) == 1
    elseif (unmatched[identity(record)] or 0) > 0 then
      unmatched[identity(record)] = unmatched[identity(record)] - 1
    else
      new = not deleted or second(record) > second(deleted)
    end
    if new then
      redis.call('RPUSH', history, record)
      changes[#changes + 1] = ARGV[at + 2]
    end
    at = at + 3
  end
end

-- Entries are kept small, since readers can only ask for a number of them.
for first = 1, #changes, 256 do
  redis.call('XADD', KEYS[1], '*', 'c', table.concat(changes, '', first, math.min(first + 255, #changes)))
end
return #changes
