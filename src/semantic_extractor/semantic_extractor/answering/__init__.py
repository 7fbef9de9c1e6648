"""From a question and a mask to an answer, or to a refusal."""
