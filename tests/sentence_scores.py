from speechconf.search.letters import plain_words


def sentence_log_prob(lm, sentence):
    """Of the words of `sentence` and its end, under an n-gram model."""
    context, total = lm.start, 0.0
    for key in plain_words(sentence):
        context, score = lm.word(context, key) or lm.unknown(context)
        total += score
    return total + lm.end(context)
