//go:build pins

// Package pins keeps go mod tidy from dropping two requirements that gorgonia
// needs raised. It is never compiled.
package pins

import (
	// The version that gorgonia asks for panics at start on current Go.
	_ "go4.org/unsafe/assume-no-moving-gc"
	// The version that gorgonia asks for makes gRPC's imports ambiguous in a user's workspace.
	_ "google.golang.org/genproto/googleapis/type/date"
)
