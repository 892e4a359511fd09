package redis

import goredis "github.com/redis/go-redis/v9"

// The keys under the prefix, which is each script's first argument:
//
//	v:KEY    a hash of a value, its tags and its stamp
//	t:TAG    the tag's token
//	h:TAG    the tag's holders, scored by when each lapses
//	watches  the set of watches
//	epoch    a hash of the server's run id, the epoch's id and a count of tokens
//
// Every stamp begins with the epoch's id, so deleting the epoch erases all. That
// is done whenever Redis may have lost a watch or an erasure.
const common = `
local prefix = ARGV[1]
local epoch, watches = prefix .. 'epoch', prefix .. 'watches'

local function run_id()
	return string.match(redis.call('INFO', 'server'), 'run_id:(%w+)')
end

local function now()
	local time = redis.call('TIME')
	return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function keep(key, ttl)
	if redis.call('PTTL', key) < tonumber(ttl) then redis.call('PEXPIRE', key, ttl) end
end

local function stamp_of(tags)
	local stamp = redis.call('HGET', epoch, 'id') or ''
	local keys = {}
	for tag in string.gmatch(tags, '%S+') do keys[#keys + 1] = prefix .. 't:' .. tag end
	for _, token in ipairs(redis.call('MGET', unpack(keys))) do stamp = stamp .. ' ' .. (token or '') end
	return stamp
end
`

// connectScript runs on each new connection. A server that has restarted, or
// has replaced another, may hold data from before an erasure.
var connectScript = goredis.NewScript(common + `
if redis.call('HGET', epoch, 'run') ~= run_id() then redis.call('DEL', epoch) end
return 1
`)

var getScript = goredis.NewScript(common + `
local stored = redis.call('HMGET', prefix .. 'v:' .. ARGV[2], 'value', 'tags', 'stamp')
return stored[1] and stamp_of(stored[2]) == stored[3] and stored[1]
`)

var setScript = goredis.NewScript(common + `
local key, value, tags, stamp, ttl = prefix .. 'v:' .. ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6]
if stamp_of(tags) ~= stamp then return 0 end
redis.call('HSET', key, 'value', value, 'tags', tags, 'stamp', stamp)
redis.call('PEXPIRE', key, ttl)
return 1
`)

// stampScript makes tokens itself. One that the client chose could come back
// after its erasure, when a request is sent again.
var stampScript = goredis.NewScript(common + `
local tags, ttl = ARGV[2], ARGV[3]
if #ARGV > 3 then
	if redis.call('EXISTS', watches) == 0 then redis.call('DEL', epoch) end
	redis.call('SADD', watches, unpack(ARGV, 4))
end
local id = redis.call('HGET', epoch, 'id')
if not id then
	local run = run_id()
	id = string.sub(redis.sha1hex(run .. table.concat(redis.call('TIME'), '.')), 1, 12)
	redis.call('HSET', epoch, 'run', run, 'id', id, 'watched', redis.call('EXISTS', watches))
end
local held, time = '', now()
for tag in string.gmatch(tags, '%S+') do
	local key = prefix .. 't:' .. tag
	if redis.call('EXISTS', key) == 0 then redis.call('SET', key, id .. redis.call('HINCRBY', epoch, 'count', 1)) end
	keep(key, ttl)
	if redis.call('ZCOUNT', prefix .. 'h:' .. tag, time, '+inf') > 0 then held = 'held ' end
end
return held .. stamp_of(tags)
`)

var markScript = goredis.NewScript(common + `
local tags, holder, hold = ARGV[2], ARGV[3], ARGV[4]
local time = now()
for tag in string.gmatch(tags, '%S+') do
	redis.call('DEL', prefix .. 't:' .. tag)
	local holders = prefix .. 'h:' .. tag
	if hold == '0' then
		redis.call('ZREM', holders, holder)
	else
		redis.call('ZREMRANGEBYSCORE', holders, 0, time)
		redis.call('ZADD', holders, time + hold, holder)
		keep(holders, hold)
	end
end
local all = redis.call('SMEMBERS', watches)
if #all == 0 and redis.call('HGET', epoch, 'watched') == '1' then redis.call('DEL', epoch) end
return all
`)
