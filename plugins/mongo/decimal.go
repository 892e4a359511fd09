package mongo

import (
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// The layout of a Decimal128's high word, from IEEE 754.
const (
	signBit       = 1 << 63
	exponentShift = 49
	exponentBias  = 6176
)

// newDecimal returns digits with the last scale of them after the point.
func newDecimal(negative bool, digits uint64, scale int) bson.Decimal128 {
	high := uint64(exponentBias-scale) << exponentShift
	if negative {
		high |= signBit
	}
	return bson.NewDecimal128(high, digits)
}

// shortDecimal converts a DECIMAL whose digits fit 64 bits. The driver's parser
// would take longer than all the rest of a row's encoding.
func shortDecimal(text string) (bson.Decimal128, bool) {
	unsigned, negative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(unsigned, ".")
	digits, err := strconv.ParseUint(whole+fraction, 10, 64)
	zeroFilled := len(whole) > 1 && whole[0] == '0'
	return newDecimal(negative, digits, len(fraction)), err == nil && !zeroFilled
}

func appendDecimal128(dst []byte, field string, d bson.Decimal128) []byte {
	high, low := d.GetBytes()
	return bsoncore.AppendDecimal128Element(dst, field, high, low)
}

// plainDecimal writes small numbers without an exponent, as MySQL does.
func plainDecimal(d bson.Decimal128) string {
	text := d.String()
	mantissa, power, _ := strings.Cut(text, "E-")
	zeros, _ := strconv.Atoi(power)
	if zeros == 0 {
		return text
	}
	digits := strings.TrimPrefix(mantissa, "-")
	sign := mantissa[:len(mantissa)-len(digits)]
	return sign + "0." + strings.Repeat("0", zeros-1) + strings.Replace(digits, ".", "", 1)
}
