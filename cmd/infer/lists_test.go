package main

import (
	"testing"

	"github.com/transducer/transducer/internal/testkit"
)

func TestAListOfIDsWithASecondColumnIsRefused(t *testing.T) {
	list := writeFile(t, "ids.csv", "0101,\n0102,sold out\n")
	for _, args := range [][]string{
		{"histories", "--drop-items", list, shopLog},
		{"recommend", "--model", shopModel, "--allow", list, shopRequests},
	} {
		contains(t, call(t, exitFailure, "", args...).err, `ids.csv: "0102,sold out" has other cells beside the item "0102"`)
	}
}

func TestAStrayQuoteSwallowsNoRowOfAnItemMap(t *testing.T) {
	_, err := readItemMap(t.Context(), writeFile(t, "items.csv", "row,item,label\n1,a,\"Lantern\n2,b,Dub 12\"\n"))
	testkit.Fails(t, err, "line 2: a quote is opened")
	if items := testkit.Must(readItemMap(t.Context(), writeFile(t, "items.csv", "row,item,label\n1,a,\"Lantern\n2, red\"\n")))(t); len(items) != 1 {
		t.Errorf("got %v", items)
	}
}
