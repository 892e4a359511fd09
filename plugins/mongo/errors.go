package mongo

import (
	"errors"
	"fmt"
	"regexp"

	mongodb "go.mongodb.org/mongo-driver/v2/mongo"
)

const (
	codeUnauthorized         = 13
	codeIndexOptionsConflict = 85
	codeDocumentValidation   = 121
	codeDuplicateKey         = 11000
)

// ServerError is MongoDB's refusal of a command or of one document. It leaves
// out the server's message, which often quotes values.
type ServerError struct {
	// Code is the server's error code.
	Code int
	// Reason is the code's name or meaning, where it is known.
	Reason string
}

func (e *ServerError) Error() string {
	if e.Reason == "" {
		return fmt.Sprintf("server error %d", e.Code)
	}
	return fmt.Sprintf("%s (server error %d)", e.Reason, e.Code)
}

// redact replaces an error that the server wrote. Those of the network and of
// the context stay as they are.
func redact(err error) error {
	if bulk, ok := errors.AsType[mongodb.BulkWriteException](err); ok {
		if len(bulk.WriteErrors) > 0 {
			return documentError(bulk.WriteErrors[0].WriteError)
		}
		return concernError(bulk.WriteConcernError)
	}
	if write, ok := errors.AsType[mongodb.WriteException](err); ok {
		if len(write.WriteErrors) > 0 {
			return documentError(write.WriteErrors[0])
		}
		return concernError(write.WriteConcernError)
	}
	command, ok := errors.AsType[mongodb.CommandError](err)
	if !ok || command.Code == 0 {
		return err
	}
	refusal := &ServerError{Code: int(command.Code), Reason: command.Name}
	if command.Code == codeUnauthorized {
		refusal.Reason = "the url needs an account with the readWrite role on the database"
	}
	return refusal
}

func concernError(err *mongodb.WriteConcernError) error {
	return &ServerError{Code: err.Code, Reason: "the write concern was not met: " + err.Name}
}

// duplicateIn finds the index's name, which comes before the values.
var duplicateIn = regexp.MustCompile(` index: \S+`)

func documentError(err mongodb.WriteError) error {
	refusal := &ServerError{Code: err.Code}
	switch err.Code {
	case codeDuplicateKey:
		refusal.Reason = "a document is a duplicate in a unique" + duplicateIn.FindString(err.Message)
	case codeDocumentValidation:
		refusal.Reason = "a document fails the collection's validator"
	}
	return refusal
}
