-- Runs a batch of lock operations. Each is safe to run twice.
--
-- KEYS[i] is the lock of operation i, and ARGV[i] its owner, followed by a
-- space and a number where the operation takes one. Then come the operations'
-- letters, the TTL in milliseconds, and as one argument the life of a place in
-- the queue and the channel on which these owners hear of a handover.
--
--   r  release  1, or 0 if not the holder; also gives up a place in the queue
--   t  try      the token, or minus the milliseconds left to the holder
--   w  wait     the same, and takes a place
--   k  keep     the same, and keeps the place; the number is the attempt
--   n  renew    1, or 0 if not the holder; raises the token to the number
--
-- The operations come in that order. The reply is the list of their results, or,
-- if all are releases and grants that met no other owner, the grants' token as text.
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

local call, try, sub, keys, args = redis.call, redis.pcall, string.sub, KEYS, ARGV
local count = #keys
local letters, ttl = args[count + 1], args[count + 2]
local time = call('TIME')
local stamp = time[1] .. time[2]
if #stamp ~= 16 then stamp = string.format('%010d%06d', time[1], time[2]) end

-- The common cases first, with as few calls and allocations as possible:
-- releasing a lock that nobody waits for, and taking a free one.

local takes, rest -- where they begin
if letters == 'r' then
  takes, rest = 2, 2
elseif letters == 'w' or letters == 't' then
  takes, rest = 1, 2
else
  takes, rest = string.match(letters, '^r*()[tw]*()')
end
local left -- the operations that were no common case, as a set

if takes > 1 then
  -- One list holds the values, and then the keys to delete.
  local list, freed = call('MGET', unpack(keys, 1, takes - 1)), 0
  for i = 1, takes - 1 do
    local value = list[i]
    -- Tokens have one width, so they compare as text.
    if value and sub(value, 17) == args[i] and value < stamp then
      freed = freed + 1
      list[freed] = keys[i]
    else
      left = left or {}
      left[i] = true
    end
  end
  if freed > 0 then call('DEL', unpack(list, 1, freed)) end
end

for i = takes, rest - 1 do
  -- An error, such as a full memory, is met again and reported below.
  local set = try('SET', keys[i], stamp .. args[i], 'NX', 'PX', ttl)
  if not (set and set.ok) then
    left = left or {}
    left[i] = true
  end
end
if not left and rest > count then return stamp end

-- Everything else is one function, since each would be allocated on every run.
-- Numbers go to Redis through %d, as Lua prints large ones with an exponent.

local function run(letter, key, argument, clock, ttl, terms)
  local call, format, match, max = redis.call, string.format, string.match, math.max
  local now = (clock - clock % 1000) / 1000
  local me, number = match(argument, '^(%S+) ?(%d*)$')
  local mine = '@' .. me

  -- Load the lock.
  local owner, token, deadline, head, tail, keep, ticket, expiry = '', 0, 0, 1, 0, 0
  local form = call('TYPE', key).ok
  if form == 'string' then
    local value = call('GET', key)
    token, owner, deadline = tonumber(value:sub(1, 16)), value:sub(17), now + call('PTTL', key)
    if not token then error('the key holds something other than a lock', 0) end
  elseif form ~= 'none' then
    local fields = call('HMGET', key, 'owner', 'numbers', mine)
    owner, ticket = fields[1], fields[3]
    token, deadline, head, tail, keep = struct.unpack('<ddddd', fields[2])
    expiry = max(owner == '' and 0 or deadline, keep, (token - token % 1000) / 1000 + 1)
  end
  if deadline < now then owner = '' end

  -- Renew or release it.
  local result = owner == me and 1 or 0
  if letter == 'n' then
    if owner ~= me then return 0 end
    deadline, token = now + ttl, max(token, tonumber(number) or 0)
  elseif letter == 'r' and owner == me then
    owner = ''
  elseif letter == 'r' then
    if not ticket then return 0 end
    call('HDEL', key, ticket, mine)
    -- Waiters mostly give up in order; their tickets need not pile up.
    while head <= tail and call('HEXISTS', key, format('%d', head)) == 0 do head = head + 1 end
  end

  -- Hand a free lock to the first live waiter. The waiter gets it only for as
  -- long as its place would have lasted: it knows that time without asking, and
  -- dead waiters, however many, delay the queue by no more.
  while owner == '' and head <= tail do
    local first = format('%d', head)
    local entry = call('HGET', key, first)
    head = head + 1
    if entry then
      local waiter, attempt, lapse, channel = match(entry, '^(%S+) (%d+) (%d+) (.+)$')
      call('HDEL', key, first, '@' .. waiter)
      if first == ticket then ticket = nil end
      lapse = tonumber(lapse)
      if lapse > now then
        owner, deadline, token = waiter, lapse, max(clock, token + 1)
        -- If publishing is forbidden, the waiter finds out when it next asks.
        redis.pcall('PUBLISH', channel, format('%s %s %d', owner, attempt, token))
      end
    end
  end

  -- Take it, or a place in its queue.
  local entry
  if letter ~= 'r' and letter ~= 'n' then
    if owner == '' then owner, token = me, max(clock, token + 1) end
    if owner == me then
      deadline = now + ttl
    elseif letter ~= 't' then
      local life, channel = match(terms, '^(%d+) (.*)$')
      local lapse = now + life
      if not ticket then tail, ticket = tail + 1, format('%d', tail + 1) end
      keep, entry = max(keep, lapse), format('%s %s %d %s', me, number == '' and '0' or number, lapse, channel)
    elseif form ~= 'hash' then
      return now - deadline
    end
    result = owner == me and token or now - deadline
  end

  -- Save it, in the smallest form that holds it.
  local passed = (token - token % 1000) / 1000 + 1
  if head > tail then
    if owner == '' and token < clock then
      call('DEL', key)
      return result
    elseif owner ~= '' and passed <= deadline then
      call('SET', key, format('%016d', token) .. owner, 'PX', format('%d', deadline - now + 1))
      return result
    end
    keep = 0
  end
  if form == 'string' then call('DEL', key) end
  local numbers = struct.pack('<ddddd', token, deadline, head, tail, keep)
  if entry then
    call('HSET', key, 'owner', owner, 'numbers', numbers, ticket, entry, mine, ticket)
  else
    call('HSET', key, 'owner', owner, 'numbers', numbers)
  end
  local needed = max(owner == '' and 0 or deadline, keep, passed)
  if needed ~= expiry then call('PEXPIREAT', key, format('%d', needed + 1)) end
  return result
end

-- One operation's error is its own result, as text, and spares the others.
local clock, results = tonumber(stamp), {}
for i = 1, count do
  if i >= rest or left and left[i] then
    local _, result = pcall(run, sub(letters, i, i), keys[i], args[i], clock, ttl, args[count + 3])
    result = type(result) == 'table' and result.err or result
    -- A client must see this one, to hang up and look for the new master.
    if type(result) == 'string' and sub(result, 1, 9) == 'READONLY ' then return {err = result} end
    results[i] = result
  else
    results[i] = i < takes and 1 or clock
  end
end
return results
