#!/usr/bin/perl
# A warm worker that needs no library. It counts the words in its input.
use strict;
use warnings;

open(my $requests, '<&=:raw', 3) or die "cannot open descriptor 3, which farpoold passes to a worker: $!\n";
open(my $responses, '>&:raw', 3) or die $!;
select($responses); $| = 1;
select(STDOUT); $| = 1;

while (my $header = <$requests>) {
    my ($function, $length) = split ' ', $header;
    read($requests, my $input, $length) == $length or last;
    print "$function got $length bytes\n";    # goes to the task's log

    my $count = () = $input =~ /\S+/g;
    my ($status, $body) = $count ? ('ok', $count) : ('error', 'there are no words to count');
    print $responses "$status " . length($body) . "\n$body";
}
