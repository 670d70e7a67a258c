// The Lua that several scripts share.

export const COMMON = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
-- The most that one call moves or trims, so that it is quick however much is stored.
local BATCH = 1000

local function score(milliseconds) return string.format('%.3f', milliseconds / 1000) end

local function queue_at(index)
  local at = (index - 1) * 8
  return {
    ready = KEYS[at + 1], delayed = KEYS[at + 2], reserved = KEYS[at + 3], notify = KEYS[at + 4],
    failed = KEYS[at + 5], history = KEYS[at + 6], keys = KEYS[at + 7], kept = KEYS[at + 8],
  }
end

local function make_ready(queue, command, members)
  if #members == 0 then return end
  local ones = {}
  for i = 1, #members do ones[i] = '1' end
  redis.call(command, queue.ready, unpack(members))
  redis.call('RPUSH', queue.notify, unpack(ones))
end
`;

/** The steps that `push` and `change` are made of. Each takes two arguments. */
export const STEPS = `
local steps = {}
function steps.store(queue, due, payload)
  if tonumber(due) > now then return redis.call('ZADD', queue.delayed, score(due), payload) end
  make_ready(queue, 'RPUSH', { payload })
end
function steps.fail(queue, at, record) redis.call('ZADD', queue.failed, score(at), record) end
function steps.log(queue, at, entry) redis.call('ZADD', queue.history, score(at), entry) end
function steps.keep(queue, key, id) redis.call('HSET', queue.keys, 'kept:' .. key, id) end
function steps.keepUntil(queue, key, at) redis.call('ZADD', queue.kept, score(at), key) end
-- A key has one time: the end of its keeping if it is kept, or else when to check that its job is still stored.
local function is_kept(queue, key) return redis.call('HEXISTS', queue.keys, 'kept:' .. key) == 1 end
function steps.holdUntil(queue, key, at)
  if (redis.call('ZSCORE', queue.kept, key) or 0) * 1000 <= now then redis.call('HDEL', queue.keys, 'kept:' .. key) end
  if not is_kept(queue, key) then steps.keepUntil(queue, key, at) end
end
function steps.free(queue, key, id)
  if redis.call('HGET', queue.keys, 'held:' .. key) ~= id then return end
  redis.call('HDEL', queue.keys, 'held:' .. key, 'in:' .. key)
  if not is_kept(queue, key) then redis.call('ZREM', queue.kept, key) end
end
`;

/** Gives, for each of these keys that a job holds: the key, the job's id, its queue, and when to check on it. */
export const HOLDERS = `
local function holders(queue, keys)
  local found = {}
  for _, key in ipairs(keys) do
    local id, name = unpack(redis.call('HMGET', queue.keys, 'held:' .. key, 'in:' .. key))
    if id then found[#found + 1] = { key, id, name, redis.call('ZSCORE', queue.kept, key) } end
  end
  return found
end
`;
