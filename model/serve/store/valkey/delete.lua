-- Deletes a user.
-- KEYS: the journal, the deleted users, and the user's history and ids.
-- ARGV: a hash of the user's id, the time, and the change.
local place = placer()()
redis.call('UNLINK', KEYS[3], KEYS[4])
redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
journalDeletion(place, ARGV[1], ARGV[3])
return 0
