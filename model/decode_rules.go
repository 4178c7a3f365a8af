package model

import (
	"strconv"

	"github.com/go-faster/jx"

	"github.com/transducer/transducer/model/internal/engine"
)

func (d *decoder) words(field string) (string, error) {
	if d.Next() != jx.String {
		return "", d.wrongKind(field, "a string")
	}
	text, err := d.text()
	return string(text), err
}

// boosts takes a lone object for a list of one.
func (d *decoder) boosts() (boosts []Boost, err error) {
	next := func(index int) error {
		if index == engine.MaxBoosts {
			return errManyBoosts()
		}
		boost, err := d.boost(index)
		boosts = append(boosts, boost)
		return err
	}
	switch d.Next() {
	case jx.Object:
		err = next(0)
	case jx.Array:
		_, err = d.array(next)
	default:
		err = d.wrongKind("boost", "a list")
	}
	return boosts, err
}

func (d *decoder) boost(index int) (boost Boost, err error) {
	hasFactor := false
	err = d.object(boostField(index, ""), func(name []byte) (err error) {
		switch string(name) {
		case "where":
			boost.Where, err = d.words(boostField(index, ".where"))
		case "by":
			if hasFactor = true; d.Next() != jx.Number {
				return d.wrongKind(boostField(index, ".by"), "a number")
			}
			var text []byte
			text, err = d.text()
			boost.By, _ = strconv.ParseFloat(string(text), 64) // one that overflows is refused with those out of range
		default:
			err = d.ignore("boost.", name)
		}
		return err
	})
	if err == nil && !hasFactor {
		err = fieldf(boostField(index, ".by"), "it is missing: give the factor of the items' odds, such as 1.5")
	}
	if err == nil && !(boost.By >= 1/largestBoost && boost.By <= largestBoost) {
		err = errBoostFactor(index, boost.By)
	}
	return boost, err
}

func (d *decoder) diversify() (diversify Diversify, err error) {
	err = d.object("diversify", func(name []byte) (err error) {
		switch string(name) {
		case "by":
			diversify.By, err = d.words("diversify.by")
		case "max":
			diversify.Max, err = d.count("diversify.max")
		default:
			err = d.ignore("diversify.", name)
		}
		return err
	})
	if err == nil && diversify.By == "" {
		err = errNoGroups()
	}
	return diversify, err
}
