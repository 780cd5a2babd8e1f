"""Turn a seed into the source of a random `Model` with exactly one mutation."""

from . import vocabulary as words
from .drafts import BodyDraft, ClassDraft, FileDraft, Variable, suite
from .mutations import write_mutation

MAX_DEPTH = 2


def generate(seed):
    file = FileDraft(seed)
    model = ClassDraft(file, "Model")
    body = BodyDraft(file, model, [Variable("x", has_history=False)])
    stem = model.attribute("stem", file.random.choice(words.TRAINABLE_LAYERS))
    body.lines.append(f"{body.declare()} = {stem}(x)")
    write_steps(body, file.random.randint(3, 7), mutating=True)
    as_tuple = file.chance(0.4)
    result = ", ".join(v.name for v in body.read_some()) if as_tuple else body.result()
    model.methods.append(suite("def forward(self, x):", [*body.lines, f"return {result}"]))
    model.finish()
    return file.text()


def write_steps(body, count, mutating):
    simple = [function_call] * 4 + [binary_call] * 3 + [view] * 2
    simple += [reduction, list_of_tensors, no_grad_section]
    compound = [helper_function]
    if body.owner:
        simple += [layer_call] * 3 + [sequential] * 2 + [default_activation, sequence_layer]
        compound += [branch, module_list_loop, sub_block, helper_method, inherited_method]
    may_nest = body.depth < MAX_DEPTH
    mutation_position = body.random.randint(count // 3, count) if mutating else None
    for position in range(count + 1):
        if position == mutation_position:
            if may_nest and body.chance(0.35):
                body.random.choice(compound)(body, mutating=True)
            else:
                write_mutation(body)
        if position == count:
            break
        if may_nest and body.chance(0.12):
            body.random.choice(compound)(body, mutating=False)
        else:
            body.random.choice(simple)(body)


def function_call(body):
    operand = body.pick(cube=False)
    templates = words.ELEMENTWISE + words.CUBE_FUNCTIONS * operand.is_cube
    body.assign(body.fill(templates, operand), operand)


def binary_call(body):
    operand = body.pick()
    template = body.random.choice(words.BINARY)
    left, right = body.random.sample([operand.name, body.second_operand()], 2)
    body.assign(template.format(a=left, b=right), operand)


def reduction(body):
    operand = body.pick()
    body.assign(body.fill(words.REDUCTIONS, operand), operand, is_cube=False)


def view(body):
    operand, is_cube = body.pick(), body.chance(0.6)
    expression = body.fill(words.CUBE_VIEWS if is_cube else words.RESHAPED_VIEWS, operand)
    has_history = operand.has_history and "detach" not in expression
    body.lines.append(f"{body.declare(is_cube=is_cube, has_history=has_history)} = {expression}")


def list_of_tensors(body):
    name, first, second = body.file.fresh("features"), body.pick(), body.pick()
    computed = body.fill(words.ELEMENTWISE, second)
    if body.chance(0.5):
        body.lines.append(f"{name} = [{first.name}, {computed}]")
    else:
        body.lines += [f"{name} = [{first.name}]", f"{name}.append({computed})"]
    body.variables += [
        Variable(f"{name}[0]", has_history=first.has_history),
        Variable(f"{name}[{body.random.choice([1, -1])}]", has_history=second.has_history),
    ]


def no_grad_section(body):
    expression = body.fill(words.ELEMENTWISE + words.BINARY, body.pick())
    statement = f"{body.declare(has_history=False)} = {expression}"
    body.lines.append(suite("with torch.no_grad():", [statement]))


def call_layer(body, constructor):
    operand = body.pick()
    body.assign(f"{body.owner.attribute('layer', constructor)}({operand.name})", operand)


def layer_call(body):
    table = body.random.choice([words.TRAINABLE_LAYERS, words.STATELESS_LAYERS])
    call_layer(body, body.random.choice(table))


def sequential_constructor(body):
    tables = [words.TRAINABLE_LAYERS, words.STATELESS_LAYERS] * 2
    layers = [body.random.choice(table) for table in tables[: body.random.choice([2, 2, 3, 4])]]
    return f"nn.Sequential({', '.join(layers)})"


def sequential(body):
    call_layer(body, sequential_constructor(body))


def default_activation(body):
    parameter = body.file.fresh("activation")
    body.owner.defaults.append(f"{parameter}={body.random.choice(words.ACTIVATION_CLASSES)}")
    call_layer(body, f"{parameter}()")


def sequence_layer(body):
    constructor, call = body.random.choice(words.SEQUENCE_LAYERS)
    operand, layer = body.pick(), body.owner.attribute("layer", constructor)
    body.assign(call.format(layer=layer, a=operand.name), operand)


def branch(body, mutating):
    condition = body.random.choice(["", "not "]) + body.owner.flag()
    arms = [body.nested(), body.nested()]
    mutated_arm = body.random.choice(arms) if mutating else None
    name = body.declare(must_be_read=mutating)
    for header, arm in zip([f"if {condition}:", "else:"], arms, strict=True):
        write_steps(arm, 1, mutating=arm is mutated_arm)
        body.lines.append(suite(header, [*arm.lines, f"{name} = {arm.result()}"]))


def module_list_loop(body, mutating):
    layers = f"nn.ModuleList([{sequential_constructor(body)} for _ in range(2)])"
    layers, layer = body.owner.attribute("layers", layers), body.file.fresh("layer")
    start = body.pick(history=True).name
    carried = body.declare(must_be_read=mutating)
    loop = body.nested()
    loop.lines.append(f"{loop.declare()} = {layer}({carried})")
    write_steps(loop, body.random.randint(0, 1), mutating)
    statements = [*loop.lines, f"{carried} = {loop.result()}"]
    body.lines += [f"{carried} = {start}", suite(f"for {layer} in {layers}:", statements)]


def define_callee(body, owner, name, mutating):
    callee = BodyDraft(body.file, owner, [Variable("x")], body.depth + 1)
    write_steps(callee, body.random.randint(0 if mutating else 1, 2), mutating)
    header = f"def {name}({'self, x' if owner else 'x'}):"
    return suite(header, [*callee.lines, f"return {callee.result()}"])


def call_callee(body, callee, mutating):
    # A callee that is broken for any ordinary caller deserves its report. So the one with the
    # mutation gets a tensor with history, and its result reaches the output.
    operand = body.pick(history=True)
    body.assign(f"{callee}({operand.name})", operand, must_be_read=mutating)


def helper_function(body, mutating):
    name = body.file.fresh("transform")
    body.file.definitions.append(define_callee(body, None, name, mutating))
    call_callee(body, name, mutating)


def helper_method(body, mutating):
    name = body.file.fresh("_stage")
    body.owner.methods.append(define_callee(body, body.owner, name, mutating))
    call_callee(body, f"self.{name}", mutating)


def new_class(body, stem, method, mutating):
    draft = ClassDraft(body.file, body.file.fresh(stem))
    draft.methods.append(define_callee(body, draft, method, mutating))
    return draft


def sub_block(body, mutating):
    block = new_class(body, "Block", "forward", mutating)
    block.finish()
    constructor = f"{block.name}({body.owner.arguments_for(block)})"
    call_callee(body, body.owner.attribute("block", constructor), mutating)


def inherited_method(body, mutating):
    if body.owner.base:
        helper_method(body, mutating)
        return
    name = body.file.fresh("encode")
    body.owner.base = new_class(body, "Base", name, mutating)
    body.owner.base.finish()
    call_callee(body, f"self.{name}", mutating)
