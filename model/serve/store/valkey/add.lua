#!lua
-- Stores a batch whole. The line above makes a full server refuse the script before it starts.
-- KEYS: the journal, the deleted users, and then each user's history and ids.
-- ARGV: "append" or "merge", and then for each user a hash of the user's id, the number of events, and
-- three values for each: the hash of its id or "", its record, and its change.
local merging, at, changes = ARGV[1] == 'merge', 2, {}
local chunkEvents = 64

local function second(record) return (struct.unpack('>I5', record)) end

-- The second and the item of the record that starts at a place.
local function identity(text, start) return string.sub(text, start, start + 6 + struct.unpack('>I2', text, start + 5)) end

-- Returns a number, and the place after it.
local function varint(text, place)
  local value, scale = 0, 1
  while string.byte(text, place) >= 128 do
    value, scale, place = value + scale * (string.byte(text, place) - 128), scale * 128, place + 1
  end
  return value + scale * string.byte(text, place), place + 1
end

-- Counts a history's events by their identities.
local function tally(history)
  local counts = {}
  for _, chunk in ipairs(redis.call('LRANGE', history, 0, -1)) do
    local start = 2
    for _ = 1, string.byte(chunk) do
      local same = identity(chunk, start)
      counts[same] = (counts[same] or 0) + 1
      local _, afterTime = varint(chunk, start + #same)
      local length, action = varint(chunk, afterTime)
      start = action + length
    end
  end
  return counts
end

local function extend(history, records)
  local last, first = redis.call('LINDEX', history, -1), 1
  if last and string.byte(last) < chunkEvents then
    local taken = math.min(chunkEvents - string.byte(last), #records)
    redis.call('LSET', history, -1, string.char(string.byte(last) + taken) .. string.sub(last, 2) .. table.concat(records, '', 1, taken))
    first = taken + 1
  end
  for start = first, #records, chunkEvents do
    local taken = math.min(chunkEvents, #records - start + 1)
    redis.call('RPUSH', history, string.char(taken) .. table.concat(records, '', start, start + taken - 1))
  end
end

-- A script that fails keeps what it wrote, so a key of the wrong type must show first.
redis.call('XLEN', KEYS[1])
for key = 3, #KEYS, 2 do
  redis.call('LLEN', KEYS[key])
  redis.call('SCARD', KEYS[key + 1])
end

for key = 3, #KEYS, 2 do
  local history, ids, records, events = KEYS[key], KEYS[key + 1], {}, tonumber(ARGV[at + 1])
  local unmatched, deleted = merging and tally(history), merging and redis.call('HGET', KEYS[2], ARGV[at])
  at = at + 2
  for _ = 1, events do
    local id, record, new = ARGV[at], ARGV[at + 1], false
    if not merging then
      new = id == '' or redis.call('SADD', ids, id) == 1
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
end

-- Entries are kept small, since readers can only ask for a number of them.
for first = 1, #changes, 256 do
  redis.call('XADD', KEYS[1], '*', 'c', table.concat(changes, '', first, math.min(first + 255, #changes)))
end
return #changes
