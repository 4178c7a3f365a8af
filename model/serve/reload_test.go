package serve

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
)

func TestReloading(t *testing.T) {
	r, second := start(t, Options{}), contentOf(t, shopModelFP8)
	firstID, secondID := r.model.ID(), testkit.Must(model.Read(shopModelFP8))(t).Describe().ID
	look := func(id string, ok, failed int) {
		t.Helper()
		_ = r.reload(false)
		r.post("/v1/recommend", r.request, 200, id)
		r.get("/metrics", 200, fmt.Sprintf(`{result="ok"} %d`, ok), fmt.Sprintf(`{result="failed"} %d`, failed))
	}
	look(firstID, 0, 0)
	replace(t, r.path, second[:len(second)/2])
	look(firstID, 0, 1)
	look(firstID, 0, 1)
	testkit.Fails(t, r.Reload(), r.path)
	look(firstID, 0, 2)
	testkit.Check(t, os.Remove(r.path))
	look(firstID, 0, 2)
	replace(t, r.path, second)
	look(secondID, 1, 2)
	replace(t, r.path, second)
	look(secondID, 1, 2)
}

func TestAMountedServerWatchesItsFile(t *testing.T) {
	r := open(t, Options{Watch: time.Millisecond}).mount()
	first := r.model.ID()
	replace(t, r.path, contentOf(t, shopModelFP8))
	r.until(func() bool { return r.model.ID() != first })
	r.post("/v1/recommend", r.request, 200, r.model.ID())
}
