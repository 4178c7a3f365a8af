package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const shopProducts = "../../testdata/products.csv"

// listed returns the ids in a command's one reply.
func listed(t *testing.T, request string, args ...string) (ids []string) {
	t.Helper()
	type reply struct{ Items []struct{ Item string } }
	for _, item := range decodeLines[reply](t, call(t, exitSuccess, request, append(args, "--device", "cpu")...).out)[0].Items {
		ids = append(ids, item.Item)
	}
	return ids
}

func TestACatalogueLastsThroughEveryCommand(t *testing.T) {
	path := filepath.Join(t.TempDir(), "shop.model")
	quickly := []string{"train", "--out", path, "--device", "cpu", "--epochs", "1", shopLog}
	products := writeFile(t, "products.csv", readFile(t, shopProducts)+"9001,Cold brew bottle,coffee,Acme,3.50,gift,true\nPOST,Postage,,,1,,true\n")
	got := call(t, exitSuccess, "", append(quickly, "--catalogue", products, "--dim", "8", "--blocks", "1", "--holdout", "none", "--drop-items", writeFile(t, "drop", "POST"))...)
	contains(t, got.err, `"name": text, learnt from`, `"in_stock": boolean, for rules`, "121 items")
	expect := func(step string, want ...string) {
		t.Helper()
		got := listed(t, `{"history":["0102"],"where":"hobby == 'coffee' && price < 5"}`, "recommend", "--model", path, "--where-item", "in_stock")
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("after %s got %v, want %v", step, got, want)
		}
	}
	expect("training", "0104", "9001")
	call(t, exitSuccess, "", "catalogue", "--model", path, "--out", path, writeFile(t, "stock.csv", "id;in stock\n0104;no\n"))
	expect("a change of stock", "9001")
	call(t, exitSuccess, "", "convert", "--model", path, "--out", path, "--dtype", "bf16")
	call(t, exitSuccess, "", "catalogue", "--model", path, "--out", path,
		writeFile(t, "new.jsonl", `{"product":"9002","name":"Moka pot","hobby":"coffee","price":4,"in_stock":true,"aisle":7}`+"\n"+`{"product":"0103","price":1}`))
	expect("new items", "0103", "9001", "9002")
	call(t, exitSuccess, "", append(quickly, "--from", path, "--since", "all", "--force", "--retire", writeFile(t, "retire", "9001"))...)
	expect("fine-tuning", "0103", "9002")
	call(t, exitSuccess, "", append(quickly, "--from", path, "--catalogue", shopProducts)...)
	expect("fine-tuning with a catalogue", "0104", "9002")
	contains(t, strings.Join(strings.Fields(call(t, exitSuccess, "", "inspect", path).out), " "), "format 3", "column aisle number, for rules; 1 items have it")

	like := call(t, exitSuccess, `{"items":["0101","0102"]}`, "similar", "--model", path, "--device", "cpu", "--output", "csv", "--where-item", "aisle == 7 || id == '0101'")
	if rows := strings.Split(strings.TrimSpace(like.out), "\n"); len(rows) != 2 || !strings.HasPrefix(rows[1], ",1,9002,Moka pot,") {
		t.Errorf("similar gave %s", like.out)
	}
	before := readFile(t, path)
	for content, want := range map[string]string{
		"id,price\n0101,1\n0102,2\n0101,3\n": `bad.csv: line 4: the item "0101" is listed twice, first at`,
		"id,price\n0101,1\n0102,dear\n":      `bad.csv: line 3: column "price": "dear" is not a number`,
		"id,in_stock\n101,1\n102,0\n103,1\n": `such as "101" for "0101"`,
	} {
		contains(t, call(t, exitFailure, "", "catalogue", "--model", path, "--out", path, writeFile(t, "bad.csv", content)).err, want)
	}
	if readFile(t, path) != before {
		t.Error("a bad catalogue changed the model")
	}
	contains(t, call(t, exitFailure, "{}", "recommend", "--model", path, "--where-item", "stock > 0").err, `--where-item: at character 1: there is no column "stock"`)
	contains(t, call(t, exitWrongCall, "{}", "recommend", "--model", path, "--where-item", "").err, "--where-item is empty")
}

func TestTrainRefusesAWrongCatalogue(t *testing.T) {
	train := []string{"train", "--out", filepath.Join(t.TempDir(), "m"), "--device", "cpu", shopLog}
	for want, flags := range map[string][]string{
		`it has "x1", "x2", and they are like "0101"`: {"--catalogue", writeFile(t, "a.csv", "id,brand\nx1,a\nx2,b\n")},
		`--features "colour": the catalogue has no`:   {"--catalogue", shopProducts, "--features", "colour"},
		"needs --catalogue":                           {"--features", "brand"},
	} {
		contains(t, call(t, exitFailure, "", append(train, flags...)...).err, want)
	}
}

// Every later release must read these files. Their requests use every kind of column, an untrained item and actions.
func TestStoredModelsOfFormat3GiveTheirRecordedAnswers(t *testing.T) {
	const stem, requests = "../../testdata/shop-", "../../testdata/rules.jsonl"
	contains(t, call(t, exitSuccess, "", "recommend", "--device", "cpu", "--model", stem+"catalogue.model", "--ranker", stem+"ranker.model", requests).out, `"ranker":`)
	for name, command := range map[string][]string{"catalogue": {"recommend", "--top", "5"}, "ranker": {"score"}} {
		got := decodeLines[reply](t, call(t, exitSuccess, "", append(command, "--device", "cpu", "--model", stem+name+".model", requests)...).out)
		sameAnswers(t, got, decodeLines[reply](t, readFile(t, stem+name+".replies.jsonl")))
		var kinds []string
		about := inspect(t, stem+name+".model")
		for _, column := range about.Columns {
			kinds = append(kinds, column.Kind)
		}
		if about.Format != 3 || strings.Join(kinds, " ") != "text category category number tags boolean date vector" {
			t.Errorf("%s has format %d and the columns %+v", name, about.Format, about.Columns)
		}
	}
}
