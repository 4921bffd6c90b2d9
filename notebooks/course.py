"""What the notebooks share: `mark`, which gives the verdict on an exercise."""

from functools import wraps
from inspect import isfunction, signature

from IPython.display import display

from autograd.testing import DerivativeError, check_derivative


def mark(f, answer=None, *, check=check_derivative, **options):
    """Show whether an answer is right. A wrong or missing one does not stop the notebook.

    An answer is missing while it raises `NotImplementedError`, or is or returns `...`. Of several
    gradients, those that are there get a verdict. For a backward pass, give `check=check_backward`.
    """

    def verdict(answer, **more):
        """Return the report or the error, or None if the answer is missing."""
        try:
            return check(f, answer, **{**options, **more})
        except (DerivativeError, ValueError) as error:
            if isinstance(error.__cause__, NotImplementedError):
                return None
            if isinstance(error, DerivativeError):
                return error
            raise

    def returned(part, key=None):
        """Return what an answer gives in a trial check, or `...` if it is missing."""
        if not isfunction(part):
            return part
        results = []

        @wraps(part)
        def watched(*arguments, **named):
            results.append(part(*arguments, **named))
            return results[-1]

        if verdict({key: watched} if key else watched, locate=False) is None:
            return ...
        return results[0] if results else None

    if isinstance(answer, dict):
        gradients = {key: returned(part, key) for key, part in answer.items()}
        answer = {key: part for key, part in answer.items() if gradients[key] is not ...}
    elif isinstance(given := returned(answer), tuple) and any(x is ... for x in given):
        gradients = dict(zip(_variables(f, options.get("at")), given, strict=False))
    else:
        gradients = {"all": given}

    missing = [key for key, gradient in gradients.items() if gradient is ...]
    if len(missing) == len(gradients) or (result := verdict(answer)) is None:
        print("✗ Not answered yet.")
        return
    if not missing or isinstance(answer, dict):
        display(result)
    elif mistakes := [mistake for mistake in result.mistakes if mistake.variable not in missing]:
        display(*mistakes)
    else:
        print(f"✓ No mistake so far: {', '.join(key for key in gradients if key not in missing)}.")
    if missing:
        print(f"✗ Not answered yet: {', '.join(map(str, missing))}.")


def _variables(f, at):
    """Return the arguments of `f` that `at` does not fix."""
    fixed = at[0] if isinstance(at, list) else at or {}
    return [name for name in signature(f).parameters if name not in fixed]
