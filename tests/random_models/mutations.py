"""The ways a random model writes to a tensor in place."""

from . import vocabulary as words
from .drafts import suite


def write_mutation(body):
    kinds = [augmented_assignment] * 4 + [in_place_call] * 3 + [flagged_function] * 2
    kinds += [item_assignment] * 2 + [write_without_grad]
    if body.owner:
        kinds += [in_place_layer] * 2
    # Older variables have had more chances to be saved as an operator's input.
    target = body.pick(cube=False) if body.chance(0.5) else body.random.choice(body.variables)
    if body.chance(0.4):
        # A use just before the write makes the label depend on what this one operator saves.
        use = body.fill(words.ELEMENTWISE + words.BINARY * target.is_cube, target)
        name = body.declare(
            is_cube=target.is_cube, has_history=target.has_history, must_be_read=body.chance(0.7)
        )
        body.lines.append(f"{name} = {use}")
    body.random.choice(kinds)(body, target)


def augmented_assignment(body, target):
    operator = body.random.choice(words.AUGMENTED_OPERATORS)
    takes_tensor = target.is_cube and body.chance(0.6)
    operand = body.fill(words.TENSOR_OPERANDS if takes_tensor else words.SCALAR_OPERANDS, target)
    body.lines.append(f"{target.name} {operator} {operand}")


def item_assignment(body, target):
    templates = words.ITEM_ASSIGNMENTS + words.BINARY_ITEM_ASSIGNMENTS * target.is_cube
    body.lines.append(body.fill(templates, target))


def in_place_call(body, target):
    templates = words.IN_PLACE_CALLS + words.BINARY_IN_PLACE_CALLS * target.is_cube
    if body.chance(0.5):
        body.lines.append(body.fill(templates + words.OVERWRITES, target))
    else:
        body.assign(body.fill(templates, target), target)


def flagged_function(body, target):
    call = body.fill(words.IN_PLACE_FLAG_CALLS, target)
    if body.chance(0.2):
        body.lines.append(call)
    else:
        body.assign(call, target)


def in_place_layer(body, target):
    layer = body.random.choice(words.IN_PLACE_LAYERS)
    if target.is_cube and body.chance(0.4):
        before = body.random.choice(words.TRAINABLE_LAYERS + words.STATELESS_LAYERS)
        after = body.random.choice(words.TRAINABLE_LAYERS)
        layers = body.random.choice([(before, layer), (layer, after), (before, layer, after)])
        layer = f"nn.Sequential({', '.join(layers)})"
    body.assign(f"{body.owner.attribute('layer', layer)}({target.name})", target)


def write_without_grad(body, target):
    if body.chance(0.3):
        body.lines.append(body.fill(words.OUT_CALLS, target))
    else:
        templates = body.random.choice([words.OUT_CALLS_WITHOUT_GRAD, words.IN_PLACE_CALLS])
        body.lines.append(suite("with torch.no_grad():", [body.fill(templates, target)]))
