// Reads what a student types.

// Return whether the answer is right, or else advice on how to type one.
function judge(typed, { answer, slack }) {
  if (Array.isArray(answer)) {
    const shape = readShape(typed);
    return shape ? { right: `${shape}` === `${answer}` } : { advice: "Type a shape, such as 4x5." };
  }
  if (/(^|[^\d.])[1-9]\d{0,2},\d{3}(?!\d)/.test(typed)) {
    return { advice: `${typed} can be read in two ways. Type it again, without the comma.` };
  }
  const number = readNumber(typed);
  if (Number.isNaN(number)) return { advice: "Type a number, such as -0.25 or 1/4." };
  return { right: Math.abs(number - answer) <= slack };
}

// Read "2x3", "2 × 3", "2 by 3", "(2, 3)" or "(3,)". Anything else is null.
function readShape(text) {
  const sizes = text
    .replace(/^[([]|,?\s*[)\]]$/g, "")
    .trim()
    .split(/\s*(?:[x×*, ]|by)\s*/i);
  return sizes.every((size) => /^\d+$/.test(size)) ? sizes.map(Number) : null;
}

// Read "−0.25", "0,25", "1e-5", "-(7/13)" or other arithmetic, by recursive descent. Else NaN.
function readNumber(text) {
  const plain = text.replace(/[−–]/g, "-").replace(/[×·]/g, "*").replaceAll(",", ".");
  const tokens = plain.match(/[\d.]+(e[+-]?\d+)?|\S/gi) ?? [];
  const take = (token) => tokens[0] === token && tokens.shift();

  function sum() {
    let x = product();
    while (tokens[0] === "+" || tokens[0] === "-") x += product(); // the sign goes with the factor
    return x;
  }

  function product() {
    let x = factor();
    while (tokens[0] === "*" || tokens[0] === "/") {
      x = tokens.shift() === "*" ? x * factor() : x / factor();
    }
    return x;
  }

  function factor() {
    if (take("-")) return -factor();
    if (take("+")) return factor();
    if (!take("(")) return Number(tokens.shift());
    const x = sum();
    return take(")") ? x : NaN;
  }

  const x = sum();
  return tokens.length ? NaN : x;
}
