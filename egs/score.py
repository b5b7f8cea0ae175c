"""Score two hypotheses, and see what each normaliser forgives."""

from speechconf import wer

references = {"call": "Mr. Lee can't come on Friday.", "order": "Twenty-five red roses, please."}
hypotheses = {"order": "25 red noses please", "call": "mister lee can't come on friday"}

for normalize in "none", "basic", "english":
    print(wer(references, hypotheses, normalize=normalize).summary(), end="\n\n")

print(wer("recognise speech", "wreck a nice beach", cer=True).as_dict())
