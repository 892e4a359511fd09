package box

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"

	"github.com/tarantool/go-iproto"
	"github.com/tarantool/go-tarantool/v3"
	"github.com/vmihailenco/msgpack/v5"
)

//go:embed procedure.lua
var procedureSource string

var (
	// The name follows the source, so that two releases can share a server.
	procedureName = fmt.Sprintf("lockstep_%.4x", sha256.Sum256([]byte(procedureSource)))
	// A stored function's body has no globals until it is called, so the source runs then.
	procedureBody = "(function() local run return function(...) run = run or (function()\n" +
		procedureSource + "end)() return run(...) end end)()"
)

// ProcedureLua returns Lua that stores this package's server-side function and
// lets the user call it. An administrator runs it on each master, once for each
// release. The user then needs no right to run Lua of its own.
func ProcedureLua(user string) string {
	return fmt.Sprintf("box.schema.func.create(%[1]s, {if_not_exists = true, body = [==[%[2]s]==]})\n"+
		"box.schema.user.grant(%[3]s, 'execute', 'function', %[1]s, {if_not_exists = true})\n",
		luaString(procedureName), procedureBody, luaString(user))
}

// call runs an action of procedure.lua, and first loads that if the server lacks it.
func (c *connection) call(ctx context.Context, into any, actionAndArgs ...any) error {
	request := tarantool.NewCallRequest(procedureName).Args(actionAndArgs)
	answer := &procedureAnswer{into: into}
	err := c.do(ctx, request, answer)
	if hasCode(err, iproto.ER_NO_SUCH_PROC) {
		load := fmt.Sprintf("rawset(_G, '%[1]s', rawget(_G, '%[1]s') or %[2]s)", procedureName, procedureBody)
		if err = c.do(ctx, tarantool.NewEvalRequest(load), &ignored{}); err == nil {
			err = c.do(ctx, request, answer)
		}
	}
	if hasCode(err, iproto.ER_ACCESS_DENIED) {
		return fmt.Errorf("%w (docs/box.md lists the grants; box.ProcedureLua stores the function)", err)
	}
	return err
}

// procedureAnswer decodes a status and the result or message that follows it.
type procedureAnswer struct{ into any }

func (a *procedureAnswer) DecodeMsgpack(d *msgpack.Decoder) error {
	if _, err := d.DecodeArrayLen(); err != nil {
		return err
	}
	status, err := d.DecodeString()
	switch {
	case err != nil:
		return err
	case status == "ok":
		return d.Decode(a.into)
	case status == "stale":
		return errStale
	case status == "read-only":
		return errNotWritable
	}
	message, err := d.DecodeString()
	if err != nil {
		return err
	}
	return errors.New(message)
}
