-- Every script has these. KEYS[1] is the journal, whose members are a place (16), a user's hash (8) and changes.
local chunkEvents, places = 64, 'transducer:places:'

local function second(record, start) return (struct.unpack('>I5', record, start)) end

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

-- Visits each record of a history with its chunk, where it starts and ends there, and its identity.
local function each(history, visit)
  for _, chunk in ipairs(redis.call('LRANGE', history, 0, -1)) do
    local start = 2
    for _ = 1, string.byte(chunk) do
      local same = identity(chunk, start)
      local _, afterTime = varint(chunk, start + #same)
      local length, action = varint(chunk, afterTime)
      visit(chunk, start, action + length - 1, same)
      start = action + length
    end
  end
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

-- Returns what gives the next places, at a time in milliseconds or else now. A clock can go back, and places cannot.
local function placer(millis)
  if not millis then
    local now = redis.call('TIME')
    millis = now[1] * 1000 + math.floor(now[2] / 1000)
  end
  local last, serial = redis.call('ZRANGE', KEYS[1], -1, -1)[1], 0
  if last then
    millis, serial = math.max(millis, (struct.unpack('>I8', last))), struct.unpack('>I8', last, 9)
  end
  return function()
    serial = serial + 1
    return struct.pack('>I8I8', millis, serial)
  end
end

local function journalEvents(place, user, changes)
  redis.call('ZADD', KEYS[1], 0, place .. user .. changes)
  redis.call('RPUSH', places .. user, place)
end

-- Takes the user's events out of the journal too.
local function journalDeletion(place, user, change)
  for _, own in ipairs(redis.call('LRANGE', places .. user, 0, -1)) do
    redis.call('ZREMRANGEBYLEX', KEYS[1], '[' .. own, '(' .. own .. user .. '\255\255\255\255\255\255')
  end
  redis.call('UNLINK', places .. user)
  redis.call('ZADD', KEYS[1], 0, place .. user .. change)
end
