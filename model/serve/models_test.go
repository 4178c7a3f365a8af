package serve

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model"
)

func TestNamedModels(t *testing.T) {
	r := openWith(t, Options{}, 0, ModelFile{Name: "live", Path: shopModel, Share: 1}, ModelFile{Name: "next", Path: shopBlend, Share: 1}).mount()
	live, next := r.Named("live").ID(), r.Named("next").ID()
	says := func(id, name string) []string { return []string{`"model":"` + id, `"model_name":"` + name + `"}`} }
	if reply := r.post("/v1/embed", `{"history":["0101"],"model":"next"}`, 200, says(next, "next")...); strings.Contains(reply, "ignored") {
		t.Errorf("got %s", reply)
	}
	r.post("/v1/recommend", `{"model":"nxt"}`, 400, `"field":"model"`, "live next")
	r.post("/v1/recommend", `{"model":[]}`, 400, `"field":"model"`)
	r.post("/v1/recommend/batch", batchOf("requests", `{"model":"next"}`, `{"model":"live"}`, `{"model":"old"}`), 200, append(says(live, "live"), `"next"},{"model":"`+live, `"field":"model"`)...)
	// Experiments outlast releases, so these users must stay where they are.
	for user, name := range map[string]string{"u1": "live", "u2": "next", "u3": "next", "u4": "live"} {
		r.post("/v1/recommend", fmt.Sprintf(`{"user":%q}`, user), 200, says(r.Named(name).ID(), name)...)
	}
	replace(t, r.models[1].file.path, contentOf(t, shopModelFP8))
	testkit.Check(t, r.reload(false))
	if r.Named("live").ID() != live || r.Named("next").ID() == next || r.Named("old") != nil || r.Named("") != nil {
		t.Errorf("the models are %s and %s", r.Named("live").ID(), r.Named("next").ID())
	}
	r.get("/metrics", 200, `reloads_total{model_name="next",result="ok"} 1`, `reloads_total{model_name="live",result="ok"} 0`,
		`requests_total{code="200",model_name="next",route="/v1/embed"} 1`, `requests_total{code="400",model_name="",route="/v1/recommend"} 2`,
		`model="`+live+`",model_name="live"} 1`, `fallbacks_total{kind="trending",model_name="live"} 0`, `model_age_seconds{model_name="next"}`)
	r.get("/v1/model", 200, `"models":[`, `"model_name":"next","share":1`)
	start(t, Options{}).post("/v1/recommend", `{"model":"any"}`, 200, `"ignored":["model"]}`)
}

func TestTheSplitIsFairAndStable(t *testing.T) {
	const users = 20_000
	split := func(names string, shares ...float64) (chosen []string) {
		s := &Server{}
		for i, name := range strings.Fields(names) {
			s.models = append(s.models, &served{name: name, key: keyed.Hash(name), share: shares[i]})
		}
		for user := range users {
			chosen = append(chosen, testkit.Must(s.choose("", fmt.Sprint(user)))(t).name)
		}
		return chosen
	}
	before, reordered, grown, counts := split("a b c d", 70, 20, 10, 0), split("d c b a", 0, .1, .2, .7), split("a b c", 70, 20, 30), map[string]float64{}
	for user, name := range before {
		if counts[name]++; reordered[user] != name || grown[user] != name && grown[user] != "c" {
			t.Fatalf("user %d goes from %s to %s and %s", user, name, reordered[user], grown[user])
		}
	}
	for name, share := range map[string]float64{"a": .7, "b": .2, "c": .1, "d": 0} {
		if math.Abs(counts[name]-share*users) > 4*math.Sqrt(users*share*(1-share)) {
			t.Errorf("%s has %v users", name, counts[name])
		}
	}
	if all := strings.Join(split("a b", 0, 0), ""); strings.Contains(all, "b") {
		t.Error("without shares, the second model has users")
	}
}

func TestBadModelsAreRefused(t *testing.T) {
	for says, files := range map[string][]ModelFile{
		"no model": nil, "needs one": {{Name: "a"}, {}}, "two models": {{Name: "a"}, {Name: "a"}}, "no name for": {{Name: `a"`}}, "share": {{Share: math.NaN()}},
	} {
		_, err := OpenAll(t.Context(), files, model.Options{}, Options{})
		kerneltest.Refused(t, err, says)
	}
	_, err := OpenAll(t.Context(), []ModelFile{{Name: "a", Path: shopModel}, {Name: "b", Path: "absent.model"}}, onCPU, Options{})
	testkit.Fails(t, err, "absent.model")
}
