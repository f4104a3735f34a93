"""Reading any legal PTX, whether or not the interpreter can run it."""

import re
from typing import Any

from refimpl.decoding import decode_text
from refimpl.errors import InputError
from refimpl.frontends.ptx.locations import LocationReader
from refimpl.frontends.ptx.module import (
    Labels,
    Name,
    PtxFunction,
    PtxModule,
    Statement,
    Variable,
    damaged,
)
from refimpl.frontends.ptx.operands import OperandReader
from refimpl.frontends.ptx.tokens import END, Tokens, shortened
from refimpl.ir.errors import Malformed
from refimpl.layout import Triple

_DEEPEST = 200  # of braces
_LINKAGES = (".visible", ".extern", ".weak", ".common")
_SPACES = (".reg", ".param", ".local", ".global", ".const", ".shared", ".tex")
_HANDLES = (".texref", ".samplerref", ".surfref")
_TYPE = re.compile(r"\.([bsu](8|16|32|64)|b128|f(32|64)|b?f16(x2)?|pred)")
_MOST_DIGITS = 20  # of a register's number


def as_text(data: bytes, name: str) -> str:
    """However it was saved."""
    try:
        text = decode_text(data) if data.strip(b"\0") else ""
    except InputError as error:
        raise InputError(f"{name} is not PTX: {error}") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_module(data: bytes, name: str) -> PtxModule:
    """`name` is the file's, for messages. Damage is an `InputError` that gives its line."""
    tokens = Tokens(as_text(data, name))
    try:
        return _Reader(tokens, PtxModule(name)).read()
    except Malformed as error:
        line = tokens.line if str(error).startswith("expected") else tokens.last_line
        raise damaged(name, line, error) from None


class _Reader:
    def __init__(self, tokens: Tokens, module: PtxModule) -> None:
        self._tokens, self._module = tokens, module
        self._operands = OperandReader(tokens, self._find)
        self._scopes = [module.variables]  # a family's key is its name and a <
        self._locations = LocationReader(tokens, self._operands)

    def read(self) -> PtxModule:
        tokens, module = self._tokens, self._module
        if not tokens.accept(".version"):
            raise tokens.unexpected("'.version', with which PTX starts")
        module.version = tokens.take_a("number", "a version")
        while tokens.kind != END:
            if tokens.accept(".target"):
                module.target = self._words()
            elif tokens.accept(".address_size"):
                module.address_size = self._operands.whole_number()
            elif tokens.accept(".alias"):
                self._alias()
            elif not self._commentary():
                self._definition()
        if not module.target:
            raise Malformed("it has no .target")
        return module

    def _word(self) -> str:
        return self._tokens.take_a("word", "a name")

    def _words(self) -> tuple[str, ...]:
        words = [self._word()]
        while self._tokens.accept(","):
            words.append(self._word())
        return tuple(words)

    def _numbers(self) -> list[int]:
        numbers = [self._operands.whole_number()]
        while self._tokens.accept(","):
            numbers.append(self._operands.whole_number())
        return numbers

    def _alias(self) -> None:
        names, functions = self._words(), self._module.functions
        if len(names) != 2 or names[1] not in functions:
            raise Malformed(".alias takes a new name and a function")
        functions[names[0]] = functions[names[1]]
        self._tokens.expect(";")

    def _commentary(self) -> bool:
        """Take a directive that does not change what the code does, if one comes next."""
        tokens = self._tokens
        if tokens.accept(".loc"):
            self._locations.read_loc()
        elif tokens.accept(".file"):
            self._module.files.update([self._locations.read_file()])
        elif tokens.accept(".pragma"):
            while tokens.take_a("string", "a string") and tokens.accept(","):
                pass
            tokens.expect(";")
        elif tokens.accept(".section"):
            tokens.skip_past("}")
        else:
            return False
        return True

    def _definition(self) -> None:
        tokens, linkages = self._tokens, []
        while tokens.text in _LINKAGES:
            linkages.append(tokens.take())
        if tokens.text in (".entry", ".func"):
            self._function(tokens.take() == ".entry")
        elif tokens.text in _SPACES:
            self._declaration(is_extern=".extern" in linkages)
        else:
            raise tokens.unexpected("a directive such as .entry, .func or .global")

    def _find(self, name: str) -> Variable | None:
        stem = name.rstrip("0123456789")
        for scope in reversed(self._scopes):
            if name in scope:
                return scope[name]
            for digits in range(min(len(name) - len(stem), _MOST_DIGITS), 0, -1):
                family = scope.get(f"{name[:-digits]}<")
                if family and int(name[-digits:]) < (family.family or 0):
                    return family
        return None

    def _declaration(self, *, is_extern: bool = False) -> None:
        qualifiers = self._qualifiers()
        while self._variable(qualifiers | {"is_extern": is_extern}) and self._tokens.accept(","):
            pass
        self._tokens.expect(";")

    def _qualifiers(self) -> dict[str, Any]:
        tokens, found = self._tokens, dict[str, Any]()
        while tokens.kind == "directive":
            word = tokens.take()
            if word in _SPACES:
                found["pointer" if "pointer" in found else "space"] = word[1:]
            elif word == ".ptr":
                found["pointer"] = "generic"
            elif word == ".align":
                key = "pointer_alignment" if "pointer" in found else "alignment"
                found[key] = self._operands.whole_number()
                if found[key].bit_count() != 1:
                    raise Malformed(f"an alignment is a power of two, not {found[key]}")
            elif word in (".v2", ".v4", ".v8"):
                found["width"] = int(word[2])
            elif word == ".attribute":
                self._attribute()
            elif _TYPE.fullmatch(word) or word in _HANDLES:
                found["type"] = word[1:]
            else:
                raise Malformed(f"{shortened(word)} is not a type")
        if not {"space", "type"} <= found.keys():
            raise tokens.unexpected("a state space and a type, as in .param .u32")
        return found

    def _attribute(self) -> None:
        self._tokens.expect("(")
        depth = 1
        while depth:
            depth += {"(": 1, ")": -1}.get(self._tokens.take(), 0)

    def _variable(self, qualifiers: dict[str, Any]) -> Variable:
        tokens = self._tokens
        variable = Variable(line=tokens.line, name=self._word(), **qualifiers)
        variable.alignment = qualifiers.get("alignment", variable.item_size)
        if tokens.accept("<"):
            variable.family = self._operands.whole_number()
            tokens.expect(">")
        while tokens.accept("["):
            length = self._operands.listed("]") or (0,)
            if not isinstance(length[0], int) or length[0] < 0 or len(variable.shape) > 32:
                raise Malformed("an array has a few lengths, each a whole number")
            variable.shape += (length[0],)
        key = variable.name + "<" * (variable.family is not None)
        earlier = self._scopes[-1].get(key)
        if earlier and key != "_" and not (earlier.is_extern or variable.is_extern):
            raise Malformed(f"{shortened(variable.name)} is declared twice")
        self._scopes[-1][key] = earlier if earlier and variable.is_extern else variable
        if tokens.accept("="):
            if f".{variable.type}" in _HANDLES:
                tokens.skip_past("}")
            else:
                variable.initialiser = self._operands.operand()
        return variable

    def _parameters(self) -> tuple[Variable, ...]:
        tokens, found = self._tokens, list[Variable]()
        if tokens.accept("("):
            while not tokens.accept(")"):
                if found and not tokens.accept(","):
                    raise tokens.unexpected("',' or ')'")
                found.append(self._variable(self._qualifiers()))
        return tuple(found)

    def _function(self, is_entry: bool) -> None:
        tokens, functions = self._tokens, self._module.functions
        self._scopes.append({})
        if tokens.accept(".attribute"):
            self._attribute()
        results, line, name = self._parameters(), tokens.line, self._word()
        function = PtxFunction(
            name=name, line=line, is_entry=is_entry, results=results, parameters=self._parameters()
        )
        while tokens.kind == "directive" and tokens.text not in (*_LINKAGES, ".func", ".entry"):
            if not self._commentary():
                directive, numbers = tokens.take(), tokens.kind == "number" and self._numbers()
                if directive == ".reqntid":
                    function.required_size = _block_size(numbers or [])
                elif directive == ".maxntid":
                    function.largest_size = _block_size(numbers or [])
        if tokens.text == "{":
            if name in functions and functions[name].is_defined:
                raise Malformed(f"{shortened(name)} is defined twice")
            functions[name], function.is_defined = function, True
            self._locations.current = None
            self._body(function.statements)
        elif tokens.accept(";") or tokens.kind == "directive":
            functions.setdefault(name, function)
        else:
            raise tokens.unexpected("'{' or ';'")
        self._scopes.pop()

    def _body(self, statements: list[Statement]) -> None:
        tokens, scopes = self._tokens, list[Labels]()
        while True:
            if tokens.accept("{"):
                if len(scopes) == _DEEPEST:
                    raise Malformed(f"braces are nested over {_DEEPEST} deep")
                scopes.append(Labels(scopes[-1] if scopes else None))
                self._scopes.append({})
            elif tokens.accept("}"):
                self._scopes.pop()
                if scopes.pop().outer is None:
                    return
            elif tokens.text in _SPACES:
                self._declaration()
            elif tokens.text in _LINKAGES:
                self._declaration(is_extern=tokens.take() == ".extern")
            elif not (self._commentary() or tokens.accept(";")):
                self._statement(statements, scopes[-1])

    def _statement(self, statements: list[Statement], labels: Labels) -> None:
        tokens, guard = self._tokens, None
        if tokens.accept("@"):
            sign, name = "!" * tokens.accept("!"), self._word()
            guard = Name(name, self._find(name), sign=sign)
        line, word = tokens.line, tokens.take_a("word", "an instruction or '}'")
        if guard is None and tokens.accept(":"):
            if word in labels.own:
                raise Malformed(f"the label {shortened(word)} is defined twice")
            labels.own[word] = self._targets() if self._lists_targets() else len(statements)
            return
        parts = word.split(".")
        while tokens.kind == "directive":
            parts.append(tokens.take()[1:])
        operands = self._operands.listed(";", is_call=parts[0] == "call")
        location = self._locations.current
        statements.append(
            Statement(parts[0], tuple(parts[1:]), operands, guard, line, location, labels)
        )

    def _lists_targets(self) -> bool:
        return self._tokens.text in (".branchtargets", ".calltargets", ".callprototype")

    def _targets(self) -> tuple[str, ...]:
        tokens, names = self._tokens, list[str]()
        if tokens.take() != ".branchtargets":
            tokens.skip_past(";")
            return ()
        while not names or tokens.accept(","):
            name = self._word()
            if tokens.accept("<"):
                count = self._operands.whole_number()
                if not 0 < count <= 4096 - len(names):
                    raise Malformed(f"{count:,} labels are not a list of branch targets")
                names += [f"{name}{n}" for n in range(count)]
                tokens.expect(">")
            else:
                names.append(name)
        tokens.expect(";")
        return tuple(names)


def _block_size(numbers: list[int]) -> Triple:
    if not 0 < len(numbers) <= 3 or 0 in numbers:
        raise Malformed("a block's size is one to three numbers above 0")
    x, y, z = (*numbers, 1, 1)[:3]
    return x, y, z
