package mongo

import (
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/lockstep-sql/lockstep/image"
)

// maxJSONDepth keeps a document within the 100 levels that MongoDB supports.
const maxJSONDepth = 99

var errNoNativeForm = errors.New("BSON cannot hold the value")

// appendJSON appends a JSON value as nested BSON, or as a string if BSON cannot
// hold it. It does not use the driver's parser, which would read keys such as
// $numberLong as instructions.
func appendJSON(dst []byte, field string, text image.JSON) (_ []byte, exact bool) {
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	native, err := appendJSONValue(dst, field, decoder, 0)
	if err != nil {
		return bsoncore.AppendStringElement(dst, field, string(text)), false
	}
	return native, bson.Type(native[len(dst)]) != bson.TypeNull // a bare null reads as SQL's
}

func appendJSONValue(dst []byte, key string, decoder *json.Decoder, depth int) ([]byte, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	switch v := token.(type) {
	case string:
		return bsoncore.AppendStringElement(dst, key, v), nil
	case bool:
		return bsoncore.AppendBooleanElement(dst, key, v), nil
	case json.Number:
		return appendJSONNumber(dst, key, string(v))
	case json.Delim:
		if depth == maxJSONDepth {
			return nil, errNoNativeForm
		}
		return appendJSONMembers(dst, key, v == '[', decoder, depth+1)
	}
	return bsoncore.AppendNullElement(dst, key), nil
}

func appendJSONMembers(dst []byte, key string, isArray bool, decoder *json.Decoder, depth int) (_ []byte, err error) {
	var start int32
	if isArray {
		start, dst = bsoncore.AppendArrayElementStart(dst, key)
	} else {
		start, dst = bsoncore.AppendDocumentElementStart(dst, key)
	}
	for i := 0; decoder.More(); i++ {
		var member string
		if isArray {
			member = strconv.Itoa(i)
		} else {
			token, err := decoder.Token()
			if member, _ = token.(string); err != nil || strings.Contains(member, "\x00") {
				return nil, errNoNativeForm
			}
		}
		if dst, err = appendJSONValue(dst, member, decoder, depth); err != nil {
			return nil, err
		}
	}
	_, err = decoder.Token()
	return endDocument(dst, start), err
}

// appendJSONNumber takes the first of long, double and decimal that keeps every digit.
func appendJSONNumber(dst []byte, key, literal string) ([]byte, error) {
	if strings.ContainsAny(literal, ".eE") {
		f, err := strconv.ParseFloat(literal, 64)
		if err == nil && significant(literal) == significant(strconv.FormatFloat(f, 'e', -1, 64)) {
			return bsoncore.AppendDoubleElement(dst, key, f), nil
		}
	} else if n, err := strconv.ParseInt(literal, 10, 64); err == nil {
		return bsoncore.AppendInt64Element(dst, key, n), nil
	}
	d, err := bson.ParseDecimal128(literal)
	if err != nil {
		return nil, errNoNativeForm
	}
	return appendDecimal128(dst, key, d), nil
}

// significant returns a number's digits from its first to its last that is not zero.
func significant(number string) string {
	if exponent := strings.IndexAny(number, "eE"); exponent >= 0 {
		number = number[:exponent]
	}
	return strings.Trim(strings.Replace(number, ".", "", 1), "-0")
}

// appendJSONText reports false for BSON that no JSON value turns into.
func appendJSONText(dst []byte, value bson.RawValue) (_ []byte, ok bool) {
	switch value.Type {
	case bson.TypeNull:
		return append(dst, "null"...), true
	case bson.TypeBoolean:
		return strconv.AppendBool(dst, value.Boolean()), true
	case bson.TypeString:
		return image.AppendJSON(dst, value.StringValue()), true
	case bson.TypeInt32, bson.TypeInt64:
		return strconv.AppendInt(dst, value.AsInt64(), 10), true
	case bson.TypeDouble:
		f := value.Double()
		return image.AppendJSON(dst, f), !math.IsNaN(f) && !math.IsInf(f, 0)
	case bson.TypeDecimal128:
		d := value.Decimal128()
		return append(dst, d.String()...), !d.IsNaN() && d.IsInf() == 0
	case bson.TypeArray:
		dst, ok = appendJSONMemberText(append(dst, '['), value.Value, false)
		return append(dst, ']'), ok
	case bson.TypeEmbeddedDocument:
		dst, ok = appendJSONMemberText(append(dst, '{'), value.Value, true)
		return append(dst, '}'), ok
	}
	return nil, false
}

func appendJSONMemberText(dst []byte, container bson.Raw, keyed bool) (_ []byte, ok bool) {
	members, err := container.Elements()
	for i, member := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		if keyed {
			dst = append(image.AppendJSON(dst, member.Key()), ':')
		}
		if dst, ok = appendJSONText(dst, member.Value()); !ok {
			return nil, false
		}
	}
	return dst, err == nil
}
