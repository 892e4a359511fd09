-- The server's half of package box. It runs with its caller's rights.
--
-- Tuples, keys and update operations arrive as strings of MessagePack, because
-- Lua would turn bytes into text and whole floats into integers. An update that
-- has neither arrives as tables.
local digest, ffi, fiber = require('digest'), require('ffi'), require('fiber')

-- FORMAT is the version of what the sync plugin stores. It is kept as the
-- attribute "lockstep" of a mirror's first field.
local FORMAT = 1
local VERSIONS = '_lockstep_versions_'
local ID, VERSION, EXPIRES, OWNER, KEY = 1, 2, 3, 4, 5
local PAGE_ROWS, PAGE_BYTES = 1000, 4 * 1024 * 1024
local SWEEP_PER_TOMBSTONE = 8

ffi.cdef([[
void *lockstep_default_format(void) asm("box_tuple_format_default");
void *lockstep_tuple_new(void *, const char *, const char *) asm("box_tuple_new");
]])
local C, bytes_t, tuple_t = ffi.C, ffi.typeof('const char *'), ffi.typeof('box_tuple_t &')

-- raw makes a tuple that lives until Tarantool returns another, so pass it
-- straight to one call. Those copy their arguments before they do anything.
local function raw(msgpack)
    local first = ffi.cast(bytes_t, msgpack)
    local tuple = C.lockstep_tuple_new(C.lockstep_default_format(), first, first + #msgpack)
    if tuple == nil then box.error() end
    return ffi.cast(tuple_t, tuple)
end

local function stop(status, message) error({status = status, message = message or ''}) end
local function refuse(message, ...) stop('refused', message:format(...)) end

-- Mirrors ---------------------------------------------------------------------

local function key_names(space, format)
    local names = {}
    for i, part in ipairs(space.index[0].parts) do
        names[i] = format[part.fieldno] and format[part.fieldno].name or '#' .. part.fieldno
    end
    return names
end

local function check_format(name, format)
    local found = format[1] and format[1].lockstep
    if found ~= nil and found ~= FORMAT then
        refuse('space %s is stored in format %s, and this release knows format %d', name, tostring(found), FORMAT)
    end
    return found ~= nil
end

local function definition_of(space)
    return box.space._vspace:get(space.id) or refuse('the user has no grant on space %s', space.name)
end

-- mirror describes a space that is ready for writes, or returns nil.
local known = {}
local function mirror(name)
    local space, versions = box.space[name], box.space[VERSIONS .. name]
    if not (space and space.index[0] and versions and versions.index[0]) then return nil end
    local definition, m = definition_of(space), known[name]
    if m == nil or m.definition ~= definition then
        local format = definition[7]
        if not check_format(name, format) then return nil end
        m = {definition = definition, format = format, fields = {}, key = key_names(space, format)}
        for i, field in ipairs(format) do m.fields[i] = field.name end
        m.token = digest.md5_hex(space.id .. '\0' .. table.concat(m.fields, '\0'))
        known[name] = m
    end
    m.space, m.versions = space, versions
    return m
end

local function holds(outer, inner)
    return outer == inner or outer == 'any' or outer == 'scalar' or outer == 'number' and inner == 'integer'
end

local function create_index(space, format, name, fields, unique)
    local parts = {}
    for i, wanted in ipairs(fields) do
        for number, field in ipairs(format) do
            if field.name == wanted then
                parts[i] = {field = number, type = field.type, is_nullable = field.is_nullable}
            end
        end
        if parts[i] == nil then
            refuse('index %s of space %s needs the field %s, which the table lacks', name, space.name, wanted)
        end
    end
    space:create_index(name, {parts = parts, unique = unique})
end

-- extend fits a format to a table. Fields are appended or widened and never
-- moved, so stored tuples and other processes' writes stay valid.
local function extend(name, format, want)
    local by_name, is_key, changed = {}, {}, false
    for _, field in ipairs(want.key) do is_key[field] = true end
    local function set(field, attribute, value)
        if field[attribute] ~= value then field[attribute], changed = value, true end
    end
    for _, field in ipairs(format) do
        by_name[field.name] = field
        if not is_key[field.name] then set(field, 'is_nullable', true) end
    end
    for _, column in ipairs(want.fields) do
        local field = by_name[column.name]
        if field == nil then
            table.insert(format, {name = column.name, type = column.type, is_nullable = not is_key[column.name]})
            changed = true
        elseif field.type == 'unsigned' and column.type == 'integer' then
            set(field, 'type', 'integer')
        elseif not holds(field.type, column.type) then
            if is_key[column.name] then
                refuse('key field %s of space %s is %s and the table needs %s; drop the space and backfill',
                    column.name, name, field.type, column.type)
            end
            set(field, 'type', (field.type == 'array' or field.type == 'map') and 'any' or 'scalar')
        end
    end
    set(format[1], 'lockstep', FORMAT)
    set(format[1], 'lockstep_sharding', want.sharding)
    return changed
end

local function check_key(name, have, want)
    if table.concat(have, '\0') ~= table.concat(want, '\0') then
        refuse("the primary key of space %s is (%s) and the table's is (%s); drop the space and backfill",
            name, table.concat(have, ', '), table.concat(want, ', '))
    end
end

-- check_sharding keeps a process that was given no rule from moving the rows of
-- one that was. Assumed is empty if the caller has a rule.
local function check_sharding(name, format, assumed)
    local stored = format[1] and format[1].lockstep_sharding
    if stored and assumed ~= '' and stored:match('^(.*) over') ~= assumed:match('^(.*) over') then
        refuse('space %s is sharded by %s; give this process the same model or shard_by', name, stored)
    end
end

local function prepare_versions(name, fresh)
    local versions = box.space[VERSIONS .. name] or box.schema.space.create(VERSIONS .. name, {format = {
        {'id', 'string'}, {'version', 'unsigned'}, {'expires', 'unsigned'},
        {'table', 'string', is_nullable = true}, {'key', 'string', is_nullable = true},
    }})
    if versions.index[0] == nil then versions:create_index('primary', {parts = {ID, 'string'}}) end
    -- What is left of a dropped space goes. Truncating would take more grants.
    while fresh and versions:len() > 0 do
        box.atomic(function()
            for _, held in ipairs(versions:select({}, {limit = PAGE_ROWS})) do versions:delete(held[ID]) end
        end)
    end
end

local function prepare(name, want)
    local space = box.space[name]
    if name:startswith('_lockstep_') or space and (space.id <= box.schema.SYSTEM_ID_MAX or space.engine ~= 'memtx') then
        refuse('space %s is reserved or is not memtx; give the table another target', name)
    end
    local format = space and definition_of(space)[7] or {}
    local marked = check_format(name, format)
    if space and space.index[0] then check_key(name, key_names(space, format), want.key) end
    check_sharding(name, format, want.assumed)
    local changed = extend(name, format, want)
    prepare_versions(name, space == nil or not marked and (space.index[0] == nil or space:len() == 0))
    if space == nil then
        space = box.schema.space.create(name, {format = format})
    elseif changed then
        space:format(format)
    end
    if space.index[0] == nil then create_index(space, format, 'primary', want.key, true) end
    for _, index in ipairs(want.indexes) do
        -- Uniqueness is MySQL's to enforce: a mirror may hold two such rows for a moment.
        if space.index[index.name] == nil then create_index(space, format, index.name, index.fields, false) end
    end
    local m = mirror(name)
    return {token = m.token, fields = m.fields}
end

local actions = {}

function actions.check() return true end

-- Changes of schema yield, so callers take turns, whatever their release.
local turn = rawget(_G, 'lockstep_schema_lock') or fiber.channel(1)
rawset(_G, 'lockstep_schema_lock', turn)

function actions.prepare(name, want)
    turn:put(true)
    local ok, result = pcall(prepare, name, want)
    turn:get()
    if not ok then error(result, 0) end
    return result
end

-- sweep looks for expired tombstones in proportion to those being written.
local function sweep(m, visits, now)
    local entries = m.versions:select(m.swept, {iterator = 'GT', limit = visits})
    m.swept = #entries == visits and entries[visits][ID] or nil
    for _, held in ipairs(entries) do
        local expires = held[EXPIRES]
        if expires ~= 0 and expires < now then m.versions:delete(held[ID]) end
    end
end

local function is_current(held, version) return held == nil or held[VERSION] <= version end

local function delete_rows(m, rows, version, expires, always_remember)
    for i = 1, #rows, 2 do
        local held = m.versions:get(rows[i])
        if is_current(held, version) and (m.space:delete(raw(rows[i + 1])) or held or always_remember) then
            m.versions:replace({rows[i], version, expires})
        end
    end
end

local function has_unique_secondary(space)
    for number, index in pairs(space.index) do
        if type(number) == 'number' and number > 0 and index.unique then return true end
    end
    return false
end

local function apply(version, lifetime, groups)
    local now = fiber.time()
    local expires = math.ceil(now + lifetime)
    for _, group in ipairs(groups) do
        local m, puts = mirror(group.space), group.puts
        if m == nil or m.token ~= group.token then stop('stale') end
        group.mirror = m
        if #group.deletes > 0 then sweep(m, #group.deletes / 2 * SWEEP_PER_TOMBSTONE, now) end
        delete_rows(m, group.deletes, version, expires, true)
        delete_rows(m, group.evictions, version, expires, false)
        -- Rows that trade unique values would collide if replaced one by one.
        if (#puts > 3 or #groups > 1) and has_unique_secondary(m.space) then
            for i = 1, #puts, 3 do
                if is_current(m.versions:get(puts[i]), version) then m.space:delete(raw(puts[i + 1])) end
            end
        end
    end
    for _, group in ipairs(groups) do
        local space, versions, puts = group.mirror.space, group.mirror.versions, group.puts
        for i = 1, #puts, 3 do
            if is_current(versions:get(puts[i]), version) then
                space:replace(raw(puts[i + 2]))
                versions:replace({puts[i], version, 0, group.table, puts[i + 1]})
            end
        end
    end
    return true
end

function actions.apply(version, lifetime, groups)
    -- From 2.11 on, a fiber that does not yield for a second is stopped.
    if fiber.set_slice then fiber.set_slice(3600) end
    return box.atomic(apply, version, lifetime, groups)
end

function actions.fetch(name, assumed, key, keys)
    local m, rows = mirror(name), {}
    if m == nil then return {rows = rows} end
    check_key(name, m.key, key)
    check_sharding(name, m.format, assumed)
    for i, wanted in ipairs(keys) do
        local tuple = m.space:get(raw(wanted))
        if tuple then table.insert(rows, {i - 1, '', 0, tuple}) end
    end
    return {fields = m.fields, rows = rows}
end

function actions.scan(name, assumed, owner, after)
    local m, rows, size = mirror(name), {}, 0
    if m == nil then return {rows = rows} end
    check_sharding(name, m.format, assumed)
    local last
    for _, held in ipairs(m.versions:select(after, {iterator = 'GT', limit = PAGE_ROWS})) do
        local tuple = held[OWNER] == owner and m.space:get(raw(held[KEY]))
        last = held[ID]
        if tuple then
            table.insert(rows, {0, last, held[VERSION], tuple})
            size = size + tuple:bsize()
            if size > PAGE_BYTES then break end
        end
    end
    return {fields = m.fields, rows = rows, last = last}
end

-- remove deletes rows by id, each unless it was written after the given version.
function actions.remove(name, lifetime, rows)
    local m = mirror(name)
    if m == nil then return true end
    box.atomic(function()
        for i = 1, #rows, 2 do
            local held = m.versions:get(rows[i])
            if held and held[KEY] ~= nil and is_current(held, rows[i + 1]) then
                delete_rows(m, {rows[i], held[KEY]}, held[VERSION], math.ceil(fiber.time() + lifetime), true)
            end
        end
    end)
    return true
end

-- Typed records ---------------------------------------------------------------

-- update does what one request cannot: it fills in absent fields, applies
-- several rounds of operations, and keeps integers within their Go types.
local function update(space, key, fills, rounds, bounds)
    local tuple = #fills > 0 and space:get(key)
    if tuple == nil then return {} end
    for i = 1, #fills, 2 do
        if tuple[fills[i]] == nil then tuple = space:update(key, raw(fills[i + 1])) end
    end
    for _, operations in ipairs(rounds) do
        tuple = space:update(key, type(operations) == 'string' and raw(operations) or operations)
        if tuple == nil then return {} end
    end
    for i = 1, #bounds, 4 do
        local value = tuple[bounds[i]]
        -- LuaJIT compares a negative number with a uint64 as if both were unsigned.
        if value ~= nil and (value < 0 and value < bounds[i + 1] or value > 0 and value > bounds[i + 2]) then
            refuse('field %s would overflow its Go type', bounds[i + 3])
        end
    end
    return {tuple}
end

function actions.update(id, key, fills, rounds, bounds)
    if type(key) == 'string' then key = box.tuple.new(raw(key)) end
    return box.atomic(update, box.space[id] or stop('stale'), key, fills, rounds, bounds)
end

return function(action, ...)
    if box.info.ro then return 'read-only', '' end
    local ok, result = pcall(actions[action], ...)
    if ok then return 'ok', result end
    if type(result) == 'table' and result.status then return result.status, result.message end
    error(result, 0)
end
