package model_test

import (
	"fmt"

	"github.com/transducer/transducer/model"
)

func ExampleParseRequest() {
	request, err := model.ParseRequest([]byte(`{"user":"u1","history":["31",1029],"colour":"red"}`))
	fmt.Println(request.History[1].Item, request.Ignored, err)

	_, err = model.ParseRequest([]byte(`{"history":[{"item":"31","time":1260759144000}]}`))
	fmt.Println(err)
	// Output:
	// 1029 [colour] <nil>
	// history[0].time: 1260759144000 looks like milliseconds, and times are Unix seconds
}
