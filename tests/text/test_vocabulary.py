from speechconf.text.tokenizer_training import train_tokenizer
from speechconf.text.vocabulary import pieces, similar_tokens


def test_a_new_token_starts_from_its_plain_letter_or_else_from_the_latin_ones():
    tokenizer = train_tokenizer(["eio σг."], "char")
    known = pieces(tokenizer)
    starts = ["".join(known[id] for id in ids) for ids in similar_tokens(tokenizer, [*"ɛƆıøéςғþ7", ""])]
    assert starts == [*"eoioeσг", "eio", "eio", "eio"]
