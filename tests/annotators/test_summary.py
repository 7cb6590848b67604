import stance


def test_lengths_are_percentiles_of_words_and_the_query_takes_room_too():
    rows = [{"query": "one two", "text": "w " * words, "votes": ["a", "b"]} for words in range(1, 102)]
    found = stance.audit(rows, max_length=100)
    assert found["words"] == {"min": 1, "median": 51, "p90": 91, "max": 101}
    assert found["need_chunking"] == 101 - 73  # 75 words fill 100 tokens
