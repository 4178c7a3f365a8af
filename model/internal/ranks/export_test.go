package ranks

import (
	"testing"
	"time"
)

// SetSilence changes the limit for the groups of one test.
func SetSilence(t *testing.T, limit time.Duration) {
	before := silence
	silence = limit
	t.Cleanup(func() { silence = before })
}

// Hurry shortens the waits of joining for one test.
func Hurry(t *testing.T, wait time.Duration) {
	quiet, challenge := quietWait, challengeTimeout
	quietWait, challengeTimeout = wait, wait
	t.Cleanup(func() { quietWait, challengeTimeout = quiet, challenge })
}

// Freeze makes a rank send nothing while its connections stay open, as when its machine loses power.
func (g *Group) Freeze() (thaw func()) {
	g.peers[0].sending.Lock()
	return g.peers[0].sending.Unlock
}
