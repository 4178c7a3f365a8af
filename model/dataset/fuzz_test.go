package dataset_test

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

var fuzzedOptions = []dataset.Options{
	{},
	{User: "1", Item: "2", Time: "3"},
	{User: "1", Item: "2", Time: "none", Action: "3", Label: "3", Header: "no"},
	{Format: "sequences"},
	{Quote: "backslash", Order: "3", Time: "none", Missing: []string{"null"}},
	{Quote: "none"},
	{Format: "jsonl", Time: "none"},
	{Format: "table", Header: "yes", User: "2", Item: "1", Time: "3+4"},
	{Where: []string{"3>7", "2!=c"}, DropItems: []string{"b"}, Until: "2030-01-01", Timezone: "America/Sao_Paulo"},
}

func seedLogs(t testing.TB) []string {
	forms := timedForms(t)
	seeds := []string{clean, "u::a::3::5\n", "user;item;time\nu;a;03/04/2024 1:05 PM\nu;\"b\nc\";13/04/24\n", "user|item|time\r\nu|a|2018-11-04T00:30:00.5-03:00\r\n"}
	seeds = append(seeds, "user,item,date,time_ms,,\nu,\"[np.int64(4), 'a\\' b']\",20240131,1706706300000,,x\nu,[5],20240131,1706706300001,,\n")
	for _, name := range slices.Sorted(maps.Keys(forms)) {
		seeds = append(seeds, forms[name])
	}
	for _, form := range untimedForms {
		seeds = append(seeds, form.content)
	}
	return seeds
}

// checkRead wants a sound log, or a short error that names the file and is safe to print.
func checkRead(t *testing.T, path string, content []byte, options dataset.Options) {
	testkit.Check(t, os.WriteFile(path, content, 0o600))
	log, err := dataset.Read(t.Context(), []string{path}, options)
	if err != nil {
		if text := err.Error(); !strings.Contains(text, path) || len(text) > 1<<14 || !utf8.ValidString(text) || strings.ContainsAny(text, "\x1b\n\r\x00") {
			t.Fatalf("%q: the error %q", content, text)
		}
		return
	}
	for _, ids := range [][]string{log.Users, log.Items, log.Actions} {
		if !slices.IsSorted(ids) || slices.ContainsFunc(ids, func(id string) bool { return id == "" || !utf8.ValidString(id) }) {
			t.Fatalf("%q: the ids %q", content, ids)
		}
	}
	for user := range log.Users {
		if times := log.History(user).Times; len(times) == 0 || !slices.IsSorted(times) || times[0] <= -1e11 || times[len(times)-1] >= 1e11 {
			t.Fatalf("%q: the times %v, which no request may hold", content, times)
		}
	}
	if strings.ContainsAny(log.Summary.String(), "\x1b\r\x00") {
		t.Fatalf("%q: the summary %q", content, log.Summary)
	}
	testkit.Must(dataset.Remembered(testkit.Must(json.Marshal(log.Options))(t)))(t)
	for _, holdout := range []dataset.Holdout{"last", "last-time", "1970-01-02"} {
		if split, err := log.Split(holdout); err == nil {
			_, _ = split.Validate() // it may refuse, but must return
		}
	}
}

func FuzzRead(f *testing.F) {
	for i, seed := range seedLogs(f) {
		f.Add([]byte(seed), uint8(0))
		f.Add([]byte(seed), uint8(i))
	}
	path := filepath.Join(f.TempDir(), "log")
	f.Fuzz(func(t *testing.T, content []byte, options uint8) {
		checkRead(t, path, content, fuzzedOptions[int(options)%len(fuzzedOptions)])
	})
}

func FuzzLabels(f *testing.F) {
	f.Add([]byte("a::Mug::x\n"))
	f.Add([]byte("Range\nid,title\na,\"Mug, red\"\n"))
	logs, path := write(f, clean), filepath.Join(f.TempDir(), "labels")
	f.Fuzz(func(t *testing.T, content []byte) {
		testkit.Check(t, os.WriteFile(path, content, 0o600))
		log, err := dataset.Read(t.Context(), logs, dataset.Options{Labels: path})
		if err != nil && !strings.Contains(err.Error(), path) || err == nil && len(log.Labels) != len(log.Items) {
			t.Fatalf("%q: %v", content, err)
		}
	})
}

// FuzzTimes checks that a time means the same alone as after another, which may have been remembered.
func FuzzTimes(f *testing.F) {
	f.Add("2024-01-31 13:05:00", "2024-01-31 13:59:59.999")
	f.Add("1/31/2024 1:05 PM", "1/31/2024 1:45 PM")
	f.Add("20240131T130500+01:00", "20240131T130500+01:30")
	f.Add("2024-01-31T13:05:00.1Z", "2024-01-31T13:65:00.1Z")
	path := filepath.Join(f.TempDir(), "log")
	f.Fuzz(func(t *testing.T, first, second string) {
		if strings.ContainsAny(first+second, ";\"\r\n") || !strings.Contains(first, ":") {
			return
		}
		timeOfSecond := func(above string) (int64, bool) {
			testkit.Check(t, os.WriteFile(path, []byte("user;item;time\n"+above+"u;a;"+second+"\n"), 0o600))
			log, err := dataset.Read(t.Context(), []string{path}, dataset.Options{DateOrder: "mdy"})
			if err != nil {
				return 0, false
			}
			return log.History(0).Times[0], true
		}
		if after, read := timeOfSecond("v;a;" + first + "\n"); read && strings.Contains(second, ":") {
			if alone, read := timeOfSecond(""); !read || alone != after {
				t.Fatalf("%q is %d alone and %d after %q", second, alone, after, first)
			}
		}
	})
}

func TestDamagedLogs(t *testing.T) {
	random, path := rand.New(rand.NewPCG(9, 10)), filepath.Join(t.TempDir(), "log")
	pieces := []string{`"`, ",", " ", "\t", "::", "\n", "\r", "[", "]", "{", "}", "null", "-", "99999999999", "\xff", "\x00", "\x1b", "\ufeff", "# "}
	for _, seed := range seedLogs(t) {
		for range 40 {
			content := []byte(seed)
			for range 1 + random.IntN(3) {
				at := random.IntN(len(content) + 1)
				content = slices.Replace(content, at, min(at+random.IntN(3), len(content)), []byte(randomText(random, pieces, 2))...)
			}
			checkRead(t, path, content, fuzzedOptions[random.IntN(len(fuzzedOptions))*random.IntN(2)])
		}
	}
}
