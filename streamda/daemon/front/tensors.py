"""The Open Inference Protocol's requests and responses, in JSON and with binary tensors."""

import codecs
from array import array
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec
import numpy as np
from msgspec import Meta, Struct

from streamda.client.records import Prediction
from streamda.daemon.registry import Source
from streamda.wire import messages
from streamda.wire.messages import DTYPES, Count, Label, Ref, Refusal, Request, Rows, encode

OutputName = Literal["labels", "confidence", "probabilities"]
Text = Annotated[str, Meta(max_length=4096)]

OUTPUTS = get_args(OutputName)
DATATYPES = {name.upper().replace("FLOAT", "FP"): name for name in DTYPES}
JSON_NUMBER_BYTES = 24  # at most
MAX_VALUES = messages.MAX_PAYLOAD_BYTES // 4 + 2 * messages.MAX_ROWS  # numbers, refs and fields


class Parameters(Struct, frozen=True):
    """The parameters of a request, of an input and of an output. Any others are ignored."""

    stream: str | None = None
    extractor: Text | None = None
    learn: bool = True
    binary_data_output: bool = False
    binary_data: bool | None = None
    binary_data_size: Count = 0


class Input(Struct):
    name: str
    shape: Annotated[list[Count], Meta(min_length=1, max_length=2)]
    datatype: str
    parameters: Parameters | None = None
    data: list[float | str | list[float]] = []


class Output(Struct):
    name: OutputName
    parameters: Parameters | None = None


class Body(Struct):
    inputs: list[Input]
    id: Text | None = None
    parameters: Parameters | None = None
    outputs: list[Output] | None = None


class Inference(NamedTuple):
    """An inference request in the wire's terms."""

    request: Request
    rows: Rows
    outputs: dict[str, bool]  # by name, whether each is wanted in binary
    id: str | None

    def reply_bytes(self, source: Source) -> int:
        """Estimate the size of its probabilities, which can be far larger than the request."""
        size = {None: 0, True: 4, False: JSON_NUMBER_BYTES}[self.outputs.get("probabilities")]
        return size * len(self.rows) * len(source.classes)


_NONE = Parameters()
_parse_body = msgspec.json.Decoder(Body).decode


def read_request(source: Source, content: bytes, json_bytes: str | None) -> Inference:
    """Check an inference request. With a binary tensor, `json_bytes` says where that begins."""
    try:
        end = int(json_bytes or len(content))
        # A value of two bytes takes thirty once it is parsed, so the values are counted first.
        if end > MAX_VALUES and content.count(b",", 0, end) > MAX_VALUES:
            raise Refusal("too_large", "the request holds too many numbers; send fewer rows")
        body = _parse_body(content[:end].removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        code = error.code if isinstance(error, Refusal) else "bad_header"
        raise Refusal(code, f"this is not a valid inference request: {error}") from None
    parameters = body.parameters or _NONE
    if parameters.stream is None:
        raise Refusal("bad_stream", 'name the camera, as in "parameters": {"stream": "gate-3"}')
    if sorted(tensor.name for tensor in body.inputs) not in (["rows"], ["refs", "rows"]):
        raise Refusal("bad_header", 'give one input named "rows", and optionally one named "refs"')
    inputs = _with_binaries(body.inputs, memoryview(content)[end:])
    outputs: dict[str, bool] = {}
    for output in body.outputs or map(Output, OUTPUTS):
        is_binary = (output.parameters or _NONE).binary_data
        outputs[output.name] = parameters.binary_data_output if is_binary is None else is_binary
    request = Request(messages.VERSION, "predict", parameters.stream, source=source.name)
    request.learn, request.extractor = parameters.learn, parameters.extractor
    request.probabilities = "probabilities" in outputs
    request.refs = _refs(*inputs["refs"]) if "refs" in inputs else None
    return Inference(request, _rows(request, *inputs["rows"]), outputs, body.id)


def _with_binaries(tensors: list[Input], rest: memoryview) -> dict[str, tuple[Input, memoryview]]:
    """Return each input by name, with its binary data. The last one takes all that is left."""
    inputs = {}
    for tensor in tensors[:-1]:
        size = (tensor.parameters or _NONE).binary_data_size
        inputs[tensor.name], rest = (tensor, rest[:size]), rest[size:]
    return inputs | {tensors[-1].name: (tensors[-1], rest)}


def _refs(tensor: Input, binary: memoryview) -> list[Any]:
    """Return the refs from the tensor's JSON or its binary data, where each follows its length."""
    texts = list(tensor.data)
    try:
        while binary and len(texts) <= messages.MAX_ROWS:
            end = 4 + int.from_bytes(binary[:4], "little")
            texts.append(str(binary[4:end], "utf-8"))
            binary = binary[end:]
        return msgspec.convert(texts, list[Ref])
    except (UnicodeDecodeError, msgspec.ValidationError) as error:
        raise Refusal("bad_labels", f'"refs" must hold a text for each row: {error}') from None


def _rows(request: Request, tensor: Input, binary: memoryview) -> Rows:
    """Return the rows from the tensor's binary data, or else from its JSON."""
    if tensor.datatype not in DATATYPES:
        raise Refusal("bad_dtype", f'"rows" needs one of the datatypes {", ".join(DATATYPES)}')
    _, width = request.shape = ([1, *tensor.shape][-2], tensor.shape[-1])
    request.dtype = DATATYPES[tensor.datatype] if binary else "float32"
    values: Any = tensor.data
    if all(isinstance(line, list) and len(line) == width for line in values):
        values = chain.from_iterable(values)
    try:
        return messages.rows_of(request, binary or array("f", values).tobytes())
    except TypeError:
        raise Refusal("bad_payload", '"data" must hold the numbers of its shape') from None


def write_response(inference: Inference, answer: Prediction, source: Source) -> list[bytes]:
    """Return the response's JSON, followed by its binary tensors."""
    outputs, binaries = [], []
    for name, is_binary in inference.outputs.items():
        # During a rollout, a stream may answer with other classes than its source's.
        classes = [*source.classes, *answer.labels] if name == "labels" else answer.classes or []
        output = _described(name, len(answer.labels), classes)
        values = getattr(answer, name)
        if output["datatype"] == "BYTES":
            values = list(map(str, values))
        if is_binary:
            binaries.append(_binary(values, output["datatype"]))
            output.setdefault("parameters", {})["binary_data_size"] = len(binaries[-1])
        else:
            output["data"] = values if isinstance(values, list) else values.ravel().tolist()
        outputs.append(output)
    response = {"model_name": source.name, "model_version": str(answer.model)}
    return [encode(response | {"id": inference.id or "", "outputs": outputs}), *binaries]


def metadata(source: Source) -> dict[str, Any]:
    """Describe a source model's inputs and outputs. A size of -1 stands for any number of rows."""
    return {
        "name": source.name,
        "platform": "streamda",
        "inputs": [{"name": "rows", "datatype": "FP32", "shape": [-1, source.width]}],
        "outputs": [_described(output, -1, source.classes) for output in OUTPUTS],
    }


def _described(name: str, rows: int, classes: list[Label]) -> dict[str, Any]:
    output = {"name": name, "datatype": "FP32", "shape": [rows]}
    if name == "labels":
        return output | {"datatype": "BYTES" if str in map(type, classes) else "INT64"}
    if name == "probabilities":  # The protocol's parameters cannot be lists.
        names = {"classes": encode(classes).decode()}
        return output | {"shape": [rows, len(classes)], "parameters": names}
    return output


def _binary(values: Any, datatype: str) -> bytes:
    if datatype != "BYTES":
        return np.asarray(values, DTYPES[DATATYPES[datatype]]).tobytes()
    return b"".join(len(text).to_bytes(4, "little") + text for text in map(str.encode, values))
