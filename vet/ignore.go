package vet

import (
	"go/ast"
	"go/token"
	"strings"
)

const ignoreComment = "//taskhub:ignore"

// ignored holds the lines on which nothing is reported, and from which no call is followed.
type ignored map[line]bool

type line struct {
	file   *token.File
	number int
}

func (u *unit) lineOf(pos token.Pos) line {
	return line{u.Fset.File(pos), u.Fset.PositionFor(pos, false).Line}
}

func (u *unit) isIgnored(pos token.Pos) bool { return len(u.ignored) > 0 && u.ignored[u.lineOf(pos)] }

// readIgnoreComments fills u.ignored, and reports each comment that gives no reason.
func (u *unit) readIgnoreComments() {
	u.ignored = ignored{}
	for _, file := range u.Files {
		for _, group := range file.Comments {
			for _, comment := range group.List {
				words := strings.Fields(comment.Text)
				switch {
				case words[0] != ignoreComment:
				case len(words) == 1 || words[1] == "//":
					u.report(comment.Pos(), "ignore", ignoreComment+" needs a reason; say why the code is safe")
				default:
					u.ignoreLines(u.reach(file, group))
				}
			}
		}
	}
}

// reach returns the first and the last line that an ignore comment in a group covers.
func (u *unit) reach(file *ast.File, group *ast.CommentGroup) (first, last line) {
	if group.End() < file.Package {
		return u.lineOf(file.Package), u.lineOf(file.End())
	}
	for _, declaration := range file.Decls {
		if fn, ok := declaration.(*ast.FuncDecl); ok && fn.Doc == group {
			return u.lineOf(fn.Pos()), u.lineOf(fn.End())
		}
	}
	if u.followsCode(file, group) {
		return u.lineOf(group.Pos()), u.lineOf(group.Pos())
	}
	next := u.lineOf(group.End())
	next.number++
	return next, next
}

// followsCode reports whether a comment has code before it on its line.
func (u *unit) followsCode(file *ast.File, group *ast.CommentGroup) bool {
	isBefore := func(pos token.Pos) bool { return pos <= group.Pos() && u.lineOf(pos) == u.lineOf(group.Pos()) }
	for node := range ast.Preorder(file) {
		switch node.(type) {
		case *ast.Comment, *ast.CommentGroup:
		default:
			if isBefore(node.Pos()) || isBefore(node.End()) {
				return true
			}
		}
	}
	return false
}

func (u *unit) ignoreLines(first, last line) {
	for l := first; l.number <= last.number; l.number++ {
		u.ignored[l] = true
	}
}
