package schema

import (
	"bytes"
	"strings"
)

// ForKeys lets a server's export be read with the options that a model remembers of another log. Its four keys
// leave no doubt, so a role that was given by a position, or by a name that it lacks, is taken as not given.
func (o Options) ForKeys(keys [][]byte) (_ Options, isExport bool) {
	if string(bytes.Join(keys, []byte(","))) != "user,item,time,action" {
		return o, false
	}
	for role, key := range map[*Role]string{&o.User: "user", &o.Item: "item", &o.Time: "time", &o.Action: "action", &o.Label: "", &o.Order: ""} {
		if role.Given != "" && !strings.EqualFold(role.Given, "none") && !role.IsIn(keys) && !o.IsPartition(*role) {
			role.Given = key
		}
	}
	return o, true
}
