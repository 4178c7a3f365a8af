#!lua flags=allow-oom
-- Deletes a user, even from a full server.
-- KEYS: the journal, the deleted users, and the user's history and ids.
-- ARGV: a hash of the user's id, the time, and the change.
redis.call('UNLINK', KEYS[3], KEYS[4])
redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
redis.call('XADD', KEYS[1], '*', 'c', ARGV[3])
return 0
