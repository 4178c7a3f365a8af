package valkey

import (
	"embed"

	client "github.com/valkey-io/valkey-go"
)

//go:embed *.lua
var sources embed.FS

// evenIfFull lets a script run on a server that has reached its maxmemory.
const evenIfFull = " flags=allow-oom"

var (
	addScript     = script("add.lua", "")
	deleteScript  = script("delete.lua", evenIfFull)
	expireScript  = script("expire.lua", evenIfFull)
	trimScript    = script("trim.lua", evenIfFull)
	upgradeScript = script("upgrade.lua", "")
)

func script(name, flags string) *client.Lua {
	shared, _ := sources.ReadFile("shared.lua") // both are embedded
	own, _ := sources.ReadFile(name)
	return client.NewLuaScript("#!lua" + flags + "\n" + string(shared) + string(own))
}
