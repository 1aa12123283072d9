// Prints the number of o200k_base tokens on standard input, by another tokenizer than Skillway's.
import { readFileSync } from "node:fs";
import { countTokens } from "gpt-tokenizer/encoding/o200k_base";

console.log(countTokens(readFileSync(0, "utf8"), { disallowedSpecial: new Set() }));
