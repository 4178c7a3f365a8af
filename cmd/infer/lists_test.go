package main

import "testing"

func TestAListOfIDsWithASecondColumnIsRefused(t *testing.T) {
	list := writeFile(t, "ids.csv", "0101,\n0102,sold out\n")
	for _, args := range [][]string{
		{"histories", "--drop-items", list, shopLog},
		{"recommend", "--model", shopModel, "--allow", list, shopRequests},
	} {
		contains(t, call(t, exitFailure, "", args...).err, `ids.csv: "0102,sold out" has other cells beside the item "0102"`)
	}
}
