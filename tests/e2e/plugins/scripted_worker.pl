# A worker whose input is a command, "VERB ARGUMENT", that selects its behaviour.
use strict;
use warnings;

open(my $requests, '<&=:raw', 3) or die $!;
open(my $responses, '>&:raw', 3) or die $!;
select($responses); $| = 1;
select(STDOUT); $| = 1;

sub send_response { print $responses "$_[0] " . length($_[1]) . "\n$_[1]" }

while (my $header = <$requests>) {
    read($requests, my $input, (split ' ', $header)[1]);
    my ($verb, $argument) = split / /, $input, 2;
    if    ($verb eq 'pid')    { send_response('ok', $$) }
    elsif ($verb eq 'echo')   { send_response('ok', $argument) }
    elsif ($verb eq 'print')  { print "ok 1\n" x $argument; warn "warned\n"; send_response('ok', 'intact') }
    elsif ($verb eq 'kill')   { print "final output\n"; kill $argument, $$ }
    elsif ($verb eq 'exit')   { exit $argument }
    elsif ($verb eq 'respond-and-exit') { send_response('ok', $$); exit }
    elsif ($verb eq 'raw')    { print $responses $argument }
    elsif ($verb eq 'env')    { send_response('ok', `pwd` . $ENV{TEST_VARIABLE}) }
    elsif ($verb eq 'hang')   {
        my $child = fork || exec 'setsid', 'sleep', '999';
        print "$$ $child\n";
        send_response('progress', '0.5');
        sleep 999;
    }
    else { send_response('error', "no such verb: $verb") }
}
open(my $marker, '>', 'exited-on-eof');
