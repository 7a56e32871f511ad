"""What each customer has spent. Customers have three fields, and orders five."""

from mrjob.job import MRJob


class Join(MRJob):
    def mapper(self, _, line):
        fields = line.split(",")
        if len(fields) == 3:
            yield fields[0], ("customer", fields[1], fields[2])
        else:
            yield fields[1], ("order", fields[0], float(fields[3]))

    def reducer(self, customer, rows):
        name, city, amounts = None, None, []
        for row in rows:
            if row[0] == "customer":
                _, name, city = row
            else:
                amounts.append(row[2])
        yield customer, (name, city, len(amounts), sum(amounts))


if __name__ == "__main__":
    Join.run()
