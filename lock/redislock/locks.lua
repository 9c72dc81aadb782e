-- Runs a batch of lock operations. Each is safe to run twice.
--
-- KEYS[i] is the lock of operation i, and ARGV[i] its owner, followed by a
-- space and a number where the operation takes one. Then come the operations'
-- letters, the TTL and the life of a place in the queue in milliseconds, and
-- the channel on which these owners hear of a handover.
--
--   r  release  1, or 0 if not the holder; also gives up a place in the queue
--   t  try      the token, or minus the milliseconds left to the holder
--   w  wait     the same, and takes a place
--   k  keep     the same, and keeps the place; the number is the attempt
--   n  renew    1, or 0 if not the holder; raises the token to the number
--
-- The operations come in that order. The reply is the list of their results;
-- a lone result may come bare.
--
-- A lock is one key, so it never spans Cluster slots. Usually it is a string,
-- 16 digits of token and then the owner, that expires with the lease. When
-- there is more to remember it is a hash:
--
--   owner     the holder, or ''
--   numbers   packed: the token, the holder's deadline, the first and last
--             ticket of the queue, and when its last place lapses
--   <ticket>  'owner attempt lapse channel' of a waiter
--   @<owner>  the ticket of a waiter
--
-- A token is the time in microseconds, or the last token plus one if that is
-- more. A key is kept until the clock has passed its token. So no counter has
-- to outlive an idle lock, or to survive a loss of data.

local call, try, sub, format = redis.call, redis.pcall, string.sub, string.format
local keys, args, count = KEYS, ARGV, #KEYS
local letters, ttl = args[count + 1], args[count + 2]
local time = call('TIME')
local clock = time[1] * 1000000 + time[2]
local stamp = format('%016d', clock)
local results, pending = {}, count

-- The common cases first, in as few calls as possible: releasing a lock that
-- nobody waits for, and taking a free one.

local takes, rest = string.match(letters, '^r*()[tw]*()') -- where they begin

if takes > 1 then
  local values, freed, n = call('MGET', unpack(keys, 1, takes - 1)), {}, 0
  for i = 1, takes - 1 do
    local value = values[i]
    -- Tokens have one width, so they compare as text.
    if value and sub(value, 17) == args[i] and value < stamp then
      n = n + 1
      freed[n], results[i] = keys[i], 1
    end
  end
  if n > 0 then call('DEL', unpack(freed)) end
  pending = pending - n
end

for i = takes, rest - 1 do
  -- An error, such as a full memory, is met again and reported below.
  local set = try('SET', keys[i], stamp .. args[i], 'NX', 'PX', ttl)
  if set and set.ok then results[i], pending = clock, pending - 1 end
end
if pending == 0 then return count == 1 and results[1] or results end

-- Everything else.

local now = math.floor(clock / 1000)
local place, channel = args[count + 3], args[count + 4]

-- Lua would print a large number with an exponent.
local function int(n) return format('%d', n) end

local function load(key, me)
  local lock = {key = key, type = call('TYPE', key).ok,
    owner = '', token = 0, deadline = 0, head = 1, tail = 0, keep = 0, ticket = false}
  if lock.type == 'string' then
    local value = call('GET', key)
    lock.token, lock.owner = tonumber(sub(value, 1, 16)), sub(value, 17)
    lock.deadline = now + call('PTTL', key)
  elseif lock.type ~= 'none' then
    local f = call('HMGET', key, 'owner', 'numbers', '@' .. me)
    lock.owner, lock.ticket = f[1], f[3]
    lock.token, lock.deadline, lock.head, lock.tail, lock.keep = struct.unpack('<ddddd', f[2])
  end
  if not lock.token then error('the key holds something other than a lock', 0) end
  if lock.deadline < now then lock.owner = '' end
  return lock
end

-- save also writes the waiter of this operation, if there is one.
local function save(lock, me, entry)
  local key, passed = lock.key, math.floor(lock.token / 1000) + 1
  if lock.head > lock.tail then
    if lock.owner == '' and lock.token < clock then return call('DEL', key) end
    if lock.owner ~= '' and passed <= lock.deadline then
      return call('SET', key, format('%016d', lock.token) .. lock.owner, 'PX', int(lock.deadline - now + 1))
    end
    lock.keep = 0
  end
  if lock.type == 'string' then call('DEL', key) end
  local numbers = struct.pack('<ddddd', lock.token, lock.deadline, lock.head, lock.tail, lock.keep)
  if entry then
    call('HSET', key, 'owner', lock.owner, 'numbers', numbers, lock.ticket, entry, '@' .. me, lock.ticket)
  else
    call('HSET', key, 'owner', lock.owner, 'numbers', numbers)
  end
  call('PEXPIREAT', key, int(math.max(lock.owner == '' and 0 or lock.deadline, lock.keep, passed) + 1))
end

local function grant(lock, owner, deadline)
  lock.owner, lock.deadline, lock.token = owner, deadline, math.max(clock, lock.token + 1)
end

-- advance hands a free lock to the first live waiter. The waiter gets it only
-- for as long as its place would have lasted: it knows that time without
-- asking, and dead waiters, however many, delay the queue by no more.
local function advance(lock)
  while lock.owner == '' and lock.head <= lock.tail do
    local ticket = int(lock.head)
    local entry = call('HGET', lock.key, ticket)
    lock.head = lock.head + 1
    if entry then
      local owner, attempt, lapse, wake = string.match(entry, '^(%S+) (%d+) (%d+) (.+)$')
      call('HDEL', lock.key, ticket, '@' .. owner)
      if ticket == lock.ticket then lock.ticket = nil end
      if tonumber(lapse) > now then
        grant(lock, owner, tonumber(lapse))
        -- If publishing is forbidden, the waiter finds out when it next asks.
        try('PUBLISH', wake, format('%s %s %d', owner, attempt, lock.token))
      end
    end
  end
end

local function acquire(lock, me, attempt, wait)
  advance(lock)
  if lock.owner == '' then grant(lock, me, 0) end
  if lock.owner == me then
    lock.deadline = now + ttl
    save(lock)
    return lock.token
  end
  local entry
  if wait then
    if not lock.ticket then
      lock.tail = lock.tail + 1
      lock.ticket = int(lock.tail)
    end
    lock.keep = math.max(lock.keep, now + place)
    entry = format('%s %d %d %s', me, attempt, now + place, channel)
  end
  if wait or lock.type == 'hash' then save(lock, me, entry) end
  return now - lock.deadline
end

local function renew(lock, me, token)
  if lock.owner ~= me then return 0 end
  lock.deadline, lock.token = now + ttl, math.max(lock.token, token)
  save(lock)
  return 1
end

local function release(lock, me)
  local held = lock.owner == me
  if not held and not lock.ticket then return 0 end
  if held then
    lock.owner = ''
  else
    call('HDEL', lock.key, lock.ticket, '@' .. me)
    -- Waiters mostly give up in order; their tickets need not pile up.
    while lock.head <= lock.tail and call('HEXISTS', lock.key, int(lock.head)) == 0 do
      lock.head = lock.head + 1
    end
  end
  advance(lock)
  save(lock)
  return held and 1 or 0
end

local function run(i)
  local me, number = string.match(args[i], '^(%S+) ?(%d*)$')
  local letter, lock = sub(letters, i, i), load(keys[i], me)
  if letter == 'r' then return release(lock, me) end
  if letter == 'n' then return renew(lock, me, tonumber(number) or 0) end
  return acquire(lock, me, tonumber(number) or 0, letter ~= 't')
end

-- One operation's error is its own result, as text, and spares the others.
for i = 1, count do
  if not results[i] then
    local _, result = pcall(run, i)
    result = type(result) == 'table' and result.err or result
    -- A client must see this one, to hang up and look for the new master.
    if type(result) == 'string' and sub(result, 1, 9) == 'READONLY ' then return {err = result} end
    results[i] = result
  end
end
return results
