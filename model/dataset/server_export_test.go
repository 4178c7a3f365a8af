package dataset_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

func TestAServersExportIsReadUnderAnotherLogsOptions(t *testing.T) {
	path := filepath.Join(t.TempDir(), "events.jsonl")
	testkit.Check(t, os.WriteFile(path, []byte(`{"user":"u","item":"b","time":"2025-07-01T00:00:01Z","action":""}
{"user":"u","item":"a","time":"2025-07-01T00:00:00.5Z","action":"5"}
`), 0o600))
	for _, options := range []dataset.Options{
		{User: "CustomerID", Item: "StockCode", Time: "date+hour", Action: "rating", Label: "name", Order: "step"}, {User: "2", Item: "1", Action: "3", Time: "4"},
	} {
		log := testkit.Must(dataset.Read(t.Context(), []string{path}, options))(t)
		if h := log.History(0); log.Users[0] != "u" || !slices.Equal(h.Items, []int32{0, 1}) || h.Times[0] != 1751328000 || log.Actions[h.Actions[0]] != "5" {
			t.Errorf("%+v gives %v, of the users %q", options, h, log.Users)
		}
	}
	_, err := dataset.Read(t.Context(), []string{path}, dataset.Options{Where: []string{"Quantity>0"}})
	testkit.Fails(t, err, "Quantity")
}
